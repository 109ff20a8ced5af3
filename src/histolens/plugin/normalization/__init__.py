"""The Color normalization widget."""
