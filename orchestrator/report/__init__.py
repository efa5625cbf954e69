"""The files in a study's folder."""
