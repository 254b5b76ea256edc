"""Column names as people write them: `Cu Grade (%)` is the tag `cu_grade`."""

import re
import unicodedata
from collections.abc import Iterable

_BRACKETED = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")
_UNIT = re.compile(
    r"(?!n/a)[^\W\d]{0,4}[²³23]?[%°/][^\W\d]{0,4}[²³23]?"
    r"|pp[mb]|[kmcµμ]?(?:m|g|pa|w|a|v|s)|t|bar|rpm|ph|[gt]p[ht]",
    re.IGNORECASE,
)


def is_unit(text: str) -> bool:
    """Whether it looks like a unit of measure, as `%`, `g/t` and `kPa` do."""
    return bool(_UNIT.fullmatch(text))


def bare_name(name: str) -> str:
    """A name without its letter case, accents, spaces and punctuation."""
    return "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum())


def split_unit(name: str) -> tuple[str, str]:
    """A name and the unit in brackets at its end."""
    if found := _BRACKETED.search(name[-40:]):
        return name[: len(name) - len(found[0])], found[1].strip()
    return name, ""


def quoted(names: Iterable[str]) -> str:
    """Names as a list in a message."""
    return ", ".join(map(repr, names))


class NameIndex:
    """Finds the known name that a spelling means. The closest spelling wins; a tie is no match."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._by_case: dict[str, set[str]] = {}
        self._by_bare_name: dict[str, set[str]] = {}
        self._without_unit: dict[str, set[str]] = {}
        for name in self._names:
            self._by_case.setdefault(name.casefold(), set()).add(name)
            self._by_bare_name.setdefault(bare_name(name), set()).add(name)
            self._without_unit.setdefault(bare_name(split_unit(name)[0]), set()).add(name)

    def find(self, spelling: str) -> str | None:
        spelling = spelling.strip()
        if spelling in self._names:
            return spelling
        for index, wanted in (
            (self._by_case, spelling.casefold()),
            (self._by_bare_name, bare_name(spelling)),
            (self._by_bare_name, bare_name(split_unit(spelling)[0])),
            (self._without_unit, bare_name(spelling)),
        ):
            if wanted and (found := index.get(wanted)):
                return next(iter(found)) if len(found) == 1 else None
        return None


# The headings of each role, best first.
TIME = (
    *("sampled_at", "sample time", "sampling time", "time sampled", "sampled", "sampled to"),
    *("sample date time", "timestamp", "date time", "date and time", "time", "local time"),
    *("fecha hora", "fecha y hora", "data hora", "hora", "heure", "zeit", "uhrzeit", "ts"),
)
DATE = (
    *("sample date", "sampling date", "date sampled", "sampled on", "date", "day"),
    *("fecha", "data", "datum"),
)
SAMPLED_FROM = ("sampled_from", "composite start", "sample start", "start time", "start", "from")
RECEIVED = ("received_at", "reported at", "result time", "reported")
SAMPLE_ID = (
    *("sample_id", "sample no", "sample number", "sample name", "sample code", "lab id"),
    *("lab no", "sample", "muestra", "amostra", "id"),
)
TAG = (
    *("tag", "tag name", "tag id", "analyte", "analysis", "parameter", "variable", "point"),
    *("element", "name"),
)
VALUE = ("value", "result", "reading", "valor", "resultado", "wert")
QUALIFIER = ("qualifier",)
QUALITY = ("quality", "status")
UNIT = ("unit", "units", "uom")
# In a wide table, the tags whose values in that row are uncertain, with spaces between.
UNCERTAIN_TAGS = "uncertain tags"
ROLES = (
    *(TIME + DATE + SAMPLED_FROM + RECEIVED + SAMPLE_ID + TAG + VALUE + QUALIFIER + QUALITY + UNIT),
    UNCERTAIN_TAGS,
)
