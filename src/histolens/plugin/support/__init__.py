"""Dialogs that belong to no one widget: an unexpected error, and installing an add-on."""
