"""The whole service on a simulated plant."""
