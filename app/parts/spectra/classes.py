"""Class names as people write them, their order, and the class of an assay."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from app.core.errors import InputError
from app.tables.export import unguarded
from app.tables.numbers import Qualifier, possible_numbers, shortened
from common.arrays import Floats

_MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "-", "?")
_NUMBERED = re.compile(r"(\D*)(\d{1,9})(\D*)")


def spelled(text: str) -> str:
    """One spelling for 2, 2.0 and 2,0, and for extra spaces; "" for a missing label."""
    text = " ".join(unguarded(text).split())
    if whole := re.fullmatch(r"(-?\d{1,9})[.,]0{1,2}", text):
        return whole[1]
    return "" if text.casefold() in _MISSING else text


def folded(name: str) -> str:
    """What two spellings of one class share. Signs stay, since A+ is not A-."""
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def class_named(text: str, classes: Sequence[str]) -> int:
    """The position in `classes` of this name, in any letter case. Raises InputError if none."""
    known = [folded(name) for name in classes]
    if (wanted := folded(spelled(text))) not in known:
        raise InputError(f"{shortened(text)!r} is not one of the classes {', '.join(classes)}")
    return known.index(wanted)


def distinct(labels: Iterable[str]) -> list[str]:
    """The first spelling of each."""
    found: dict[str, str] = {}
    for label in filter(None, labels):
        found.setdefault(folded(label), label)
    return list(found.values())


def natural_order(classes: Sequence[str]) -> list[str] | None:
    """The classes sorted, if they are numbers, single letters, or names such as G1 and G2."""
    if all(map(possible_numbers, classes)):
        return sorted(
            classes, key=lambda name: min(r.value for r in possible_numbers(name).values())
        )
    if all(len(name) == 1 and name.isascii() and name.isalpha() for name in classes):
        return sorted(classes, key=str.casefold)
    parts = [found for name in classes if (found := _NUMBERED.fullmatch(name))]
    if len(parts) == len(classes) and len({(p[1] + "0" + p[3]).casefold() for p in parts}) == 1:
        return [part[0] for part in sorted(parts, key=lambda part: int(part[2]))]
    return None


def class_numbers(classes: Sequence[str]) -> list[int]:
    """What a DCS reads: the names if they are whole numbers, or else positions from 1."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,3}", name) for name in classes):
        return [int(name) for name in classes]
    return list(range(1, len(classes) + 1))


def equal_count_edges(assays: Floats, classes: int) -> Floats:
    """Edges that cut the assays into classes of one size. Raises InputError if too many are equal.

    Each lies halfway between two assays, so equal assays share a class.
    """
    levels = np.unique(assays)
    quantiles = np.quantile(assays, np.arange(1, classes) / classes)
    above = np.searchsorted(levels, quantiles, side="right")
    if len(set(above)) < classes - 1 or above[-1] == len(levels):
        raise InputError(f"too many assays are equal to make {classes} classes of one size")
    return np.asarray((levels[above - 1] + levels[above]) / 2)


def class_of_assay(value: float, qualifier: Qualifier | None, edges: Floats) -> int:
    """The position of its class. An assay on an edge belongs to the class of higher assays.

    Raises InputError for a limit, such as <30, that spans classes.
    """
    rising = np.sort(edges)
    place = int(np.searchsorted(rising, value, side="left" if qualifier == "<" else "right"))
    if qualifier and place != (0 if qualifier == "<" else len(edges)):
        raise InputError(f"{qualifier}{value:g} may lie in more than one class")
    return len(edges) - place if edges[0] > edges[-1] else place
