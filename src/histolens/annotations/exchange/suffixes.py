"""The file types of annotations. This module imports nothing heavy."""

GEOJSON_SUFFIXES = (".geojson", ".json")
MASK_SUFFIXES = (".png", ".tif", ".tiff")
WRITE_SUFFIXES = (*GEOJSON_SUFFIXES, *MASK_SUFFIXES)
READ_SUFFIXES = (*GEOJSON_SUFFIXES, ".xml", *MASK_SUFFIXES)
