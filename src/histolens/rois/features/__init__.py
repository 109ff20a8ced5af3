"""What describes the tissue to a detector."""
