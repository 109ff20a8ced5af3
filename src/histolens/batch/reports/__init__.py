"""A run's table, page and methods paragraph."""
