"""Spectra stations."""
