"""The Stain separation widget."""
