"""The ROI detection widget, with a folder for each tab."""
