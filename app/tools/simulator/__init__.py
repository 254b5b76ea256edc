"""Simulated plants for the demo, the tests and the benchmarks.

Apart from chemical constants, their numbers were chosen to be plausible. None is from a real plant.
"""
