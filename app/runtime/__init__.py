"""The service itself: tags, the period grid, the live sensors, and what they store."""
