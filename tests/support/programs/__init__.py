"""The real outside programs that tests drive."""
