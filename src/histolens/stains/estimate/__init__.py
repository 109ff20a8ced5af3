"""Estimating an image's white point and stain vectors."""
