"""Training a spectra model from a table of labelled spectra."""
