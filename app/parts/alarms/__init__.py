"""Limit alarms and built-in alarms, each of them a tag."""
