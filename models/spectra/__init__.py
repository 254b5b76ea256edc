"""Ore classes from spectra. `training.py` makes a model, and `model.py` uses one.

Using a model needs numpy alone; training also needs scipy. This file imports neither, since the
command line reads it to print its help.
"""

from typing import Literal

Method = Literal["kernel-elm", "sae-elm", "sae-elm-published"]
DEFAULT_METHOD: Method = "kernel-elm"


class SpectraError(ValueError):
    """The message is written for the user."""
