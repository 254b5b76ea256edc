"""What a token may do. Every role may read, and an engineer may do anything."""

from enum import StrEnum


class Role(StrEnum):
    VIEWER = "viewer"
    LAB = "lab"
    INGEST = "ingest"
    ENGINEER = "engineer"
