"""The output folder: names, staging, and the record of finished work."""
