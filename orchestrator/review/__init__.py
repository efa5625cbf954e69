"""Pages on which clinicians judge images, and what their answers say."""
