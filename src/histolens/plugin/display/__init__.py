"""napari's layers and canvas."""
