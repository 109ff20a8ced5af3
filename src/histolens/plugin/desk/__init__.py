"""What lies on the canvas and around it: magnification, overview, ruler and comparison."""
