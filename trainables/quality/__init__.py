"""Frozen networks that judge images."""
