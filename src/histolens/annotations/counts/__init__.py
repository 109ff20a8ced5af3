"""The cells of an image as work: saved, corrected, sorted into classes and exchanged."""
