"""Magnetic separators."""
