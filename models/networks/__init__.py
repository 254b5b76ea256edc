"""Moved to `models.members`."""
