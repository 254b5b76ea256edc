"""The tables. Times are seconds since 1970 UTC, because SQLite drops offsets."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    column,
    not_,
)

metadata = MetaData()

# SQLite numbers rows by itself only for a key that is spelled INTEGER.
RowId = BigInteger().with_variant(Integer, "sqlite")


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


tokens = Table(
    "tokens",
    metadata,
    Column("id", RowId, primary_key=True),
    _required("name", Text),
    _required("role", Text),
    _required("digest", Text, unique=True),
    _required("created_at", Double),
    Column("revoked_at", Double),
)

_not_voided = not_(column("voided", Boolean))
assays = Table(
    "assays",
    metadata,
    Column("id", RowId, primary_key=True),
    _required("tag", Text),
    _required("sampled_at", Double),
    _required("sample_id", Text),
    _required("value", Double),
    Column("qualifier", Text),
    Column("sampled_from", Double),
    _required("received_at", Double),
    _required("entered_by", Text),
    _required("voided", Boolean),
    _required("confirmed", Boolean),
    _required("status", Text),
    _required("reason", Text),
    Column("predicted", Double),
    Index("assays_by_sample", "tag", "sampled_at"),
    Index("assays_by_arrival", "received_at"),
    Index(
        "assays_identity",
        "tag",
        "sampled_at",
        "sample_id",
        unique=True,
        sqlite_where=_not_voided,
        postgresql_where=_not_voided,
    ),
)

events = Table(
    "events",
    metadata,
    Column("id", RowId, primary_key=True),
    _required("at", Double),
    _required("kind", Text),
    Column("subject", Text),  # a sensor, tag or alarm; null for the whole plant
    _required("who", Text),
    Column("revises_from", Double),  # the earliest time that replay must treat differently
    _required("detail", JSON),
    Index("events_by_subject", "subject", "kind", "at"),
    Index("events_that_revise", "revises_from"),
)

# A row of means holds all the tags of a camera or sensor, packed in the order of its layout.
# A row for each tag would take several times the room, and as much longer to replay.
layouts = Table(
    "layouts",
    metadata,
    Column("id", RowId, primary_key=True),
    _required("series", Text, index=True),
    _required("period", Double),
    _required("tags", JSON),
)


def _packed_rows(name: str, *more: Any) -> Table:
    return Table(
        name,
        metadata,
        Column("layout_id", BigInteger, primary_key=True, autoincrement=False),
        Column("ends_at", Double, primary_key=True),
        *more,
        _required("numbers", LargeBinary),  # little-endian float64; NaN is missing
        _required("qualities", LargeBinary),  # a byte each
        sqlite_with_rowid=False,
    )


IS_LATE = column("arrived_at") > column("ends_at")
periods = _packed_rows(
    "periods",
    Column("arrived_at", Double, primary_key=True),  # equals ends_at unless the row is late
    # Counts the times that the clock went back, so that no row overwrites another. Imports are < 0.
    Column("batch", BigInteger, primary_key=True, autoincrement=False),
    Index(
        "late_periods", "layout_id", "arrived_at", sqlite_where=IS_LATE, postgresql_where=IS_LATE
    ),
)

# Two rows an hour: each tag's lowest and highest mean, in the order they came.
extremes = _packed_rows("extremes")

readings = Table(
    "readings",
    metadata,
    Column("tag", Text, primary_key=True),
    Column("time", Double, primary_key=True),
    Column("value", Double),
    _required("quality", Integer),
    _required("arrived_at", Double),
    _required("late", Boolean),
    sqlite_with_rowid=False,
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("sensor", Text, primary_key=True),
    Column("at", Double, primary_key=True),
    _required("revision", BigInteger),  # the last revising event that it knows of
    _required("fingerprint", Text),
    _required("state", LargeBinary),
)

notes = Table(
    "notes",
    metadata,
    Column("key", Text, primary_key=True),
    _required("value", JSON),
)


spectra = Table(
    "spectra",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("station", Text, nullable=False),
    Column("sample_id", Text, nullable=False),
    Column("sampled_at", Double, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("entered_by", Text, nullable=False),
    Column("digest", Text, nullable=False),  # of the curve
    Column("model", Text, nullable=False),  # the fingerprint of the model that judged it
    Column("predicted", Text),
    Column("confidence", Double),
    Column("probabilities", JSON, nullable=False),
    Column("novelty", Double),
    Column("quality", Integer, nullable=False),
    Column("reason", Text, nullable=False),
    Column("lab_class", Text),
    Column("lab_value", Double),
    Column("lab_at", Double),
    Column("lab_by", Text),
    Column("quantity", Text),  # reflectance or absorbance, where the source says which
    Column("curve", LargeBinary, nullable=False),  # little-endian float64: wavelengths, then values
    Index("spectra_by_time", "station", "sampled_at"),
    Index("spectra_by_sample", "station", "sample_id"),
    Index("spectra_by_curve", "station", "digest"),
    Index("spectra_by_result", "station", "lab_at"),
)
