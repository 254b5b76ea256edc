"""What a sensor says: its estimate, quality and summary. Nothing here changes its state."""
