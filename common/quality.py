"""How far a value can be trusted."""

from enum import IntEnum


class Quality(IntEnum):
    """The numbers are stored, and published as the `.quality` tags."""

    BAD = 0
    UNCERTAIN = 1
    GOOD = 2

    @property
    def word(self) -> str:
        return self.name.lower()
