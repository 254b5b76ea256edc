"""Where frames come from, when each was taken, and which of them are measured."""
