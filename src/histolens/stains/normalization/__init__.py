"""Giving an image the colours of a reference."""
