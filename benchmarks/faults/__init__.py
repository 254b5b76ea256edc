"""Injects a plant's everyday faults, and counts the grades that are good and wrong.

`campaign.run` gives the counts, and `python -m benchmarks.faults` prints them as tables.
"""
