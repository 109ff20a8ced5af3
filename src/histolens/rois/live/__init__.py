"""Live learning: a proposal that follows the strokes on one image."""
