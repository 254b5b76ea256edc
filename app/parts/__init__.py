"""Kinds of plant equipment."""
