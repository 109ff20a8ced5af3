"""The start page of the window that HistoLens itself opens."""
