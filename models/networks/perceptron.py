"""Moved to `models.members.ga_ann`."""

from models.members.ga_ann import levenberg_marquardt

__all__ = ["levenberg_marquardt"]
