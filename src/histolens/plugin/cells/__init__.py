"""The Cells widget."""
