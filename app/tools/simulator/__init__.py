"""A simulated flotation cell and its froth."""
