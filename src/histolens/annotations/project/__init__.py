"""A project: its images, their saved labels, and their patients."""
