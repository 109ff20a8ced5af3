"""Learning from ground truth, and from strokes."""
