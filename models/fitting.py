"""Moved to `models.learning.fitting`."""

from models.learning.fitting import FitJob, FittedMember

__all__ = ["FitJob", "FittedMember"]
