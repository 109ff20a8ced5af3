"""The Export tab: import, export and measure ROIs."""
