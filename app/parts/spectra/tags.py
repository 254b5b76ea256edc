"""The tags of a spectra station."""

from app.core.tags import Tag, quality_tag

COUNT_WRAPS_AT = 32768


def spectra_tags(name: str) -> list[Tag]:
    return [
        Tag(name, "spectra", "Number of the latest sample's class", data_type="int"),
        Tag(f"{name}.confidence", "spectra", "Chance that the class is right", "", (0, 1)),
        quality_tag(name, "spectra"),
        Tag(f"{name}.novelty", "spectra", "Over 1, the spectrum is unlike training", "", (0, 3)),
        Tag(f"{name}.accuracy", "spectra", "Share of recent lab results matched", "", (0, 1)),
        Tag(
            f"{name}.count",
            "spectra",
            "Counts up with each spectrum",
            range=(0, COUNT_WRAPS_AT - 1),
            data_type="int",
        ),
    ]
