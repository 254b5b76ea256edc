"""The stages of the analysis. Each measures one thing about a picture or a pair of them."""
