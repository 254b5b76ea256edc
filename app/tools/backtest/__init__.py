"""Tests the live engine on a table, in time order and with assays late.

In order: `request`, `columns`, `preparation`, `evaluation` (through `playback`) and `report`.
"""
