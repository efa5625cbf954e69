"""Which file is an image, and where its annotation is."""
