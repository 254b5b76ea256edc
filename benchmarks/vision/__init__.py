"""Benchmarks of the froth measurements."""
