"""The labels of one image: their states, history and file."""
