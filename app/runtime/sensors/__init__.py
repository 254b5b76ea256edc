"""Soft sensors in the service: running them live, and rebuilding them from the stored facts."""
