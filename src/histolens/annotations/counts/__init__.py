"""Saving, correcting and exchanging counted cells, and sorting them into classes."""
