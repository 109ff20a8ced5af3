"""Working through all the images of a project."""
