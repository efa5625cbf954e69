"""Polyp against background, pixel by pixel."""
