"""From files and arrays to a `Slide`."""
