"""From a `Slide` to image files."""
