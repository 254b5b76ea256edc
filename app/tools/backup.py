"""Backups: one zip file that restores to either kind of database."""

import json
import shutil
import tempfile
import time
import zipfile
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from app.config.loading import parse_plant
from app.config.plant import Plant
from app.core.certificates import share_a_certificate
from app.core.errors import InputError
from app.core.files import replacing
from app.core.times import iso
from app.parts import catalogue_of, parts_of
from app.runtime import meanings
from app.storage import changes, events, notes, tokens
from app.storage.copying import replace_rows, snapshot
from app.storage.database import Database, StorageError, database_url, sqlite_file
from app.storage.lock import DataLock

FORMAT = 1
# The data folder may hold anything else too, earlier backups among it.
_FOLDERS = ("certificates", "pictures", "spectra")
_MANIFEST, _DATABASE, _PLANT_FILE = "gradecast-backup.json", "database.sqlite", "plant.toml"


def dated(prefix: str) -> str:
    return time.strftime(f"{prefix}-%Y%m%d-%H%M%S", time.gmtime())


def back_up(plant: Plant, plant_file: Path, out: Path) -> None:
    """Safe while the service runs."""
    if out.exists():
        raise InputError(f"{out} exists, and was left as it is: choose another name")
    with closing(Database(database_url(plant))) as database:
        revision = database.revision()
        if revision is None:
            raise InputError(f"{database} holds nothing yet, so there is nothing to back up")
        with replacing(out) as draft:
            copy = draft.with_name(f"{draft.name}.sqlite")
            snapshot(database, revision, copy)
            draft.touch(0o600)  # it holds the server's private key
            with draft.open("wb") as file:
                _pack(file, plant, plant_file, copy)


def _pack(file: BinaryIO, plant: Plant, plant_file: Path, copy: Path) -> None:
    data_dir = plant.plant.data_dir
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        manifest = {"format": FORMAT, "made_at": iso(int(time.time()))}
        archive.writestr(_MANIFEST, json.dumps(manifest))
        archive.write(copy, _DATABASE)
        archive.write(plant_file, _PLANT_FILE)
        for name, model in _spectra_models(plant).items():
            if model.is_file():
                archive.write(model, name)
        for path in (p for name in _FOLDERS for p in (data_dir / name).rglob("*")):
            with suppress(FileNotFoundError):  # an old picture, thinned meanwhile
                archive.write(path, path.relative_to(data_dir), zipfile.ZIP_STORED)


def restore(plant: Plant, plant_file: Path, backup: Path, *, replace: bool) -> Path | None:
    """Returns the folder that now holds what was replaced, if there was anything."""
    data_dir = plant.plant.data_dir
    if not backup.is_file():
        raise InputError(f"there is no backup at {backup}")
    with (
        closing(Database(database_url(plant))) as database,
        DataLock(data_dir, database),
        tempfile.TemporaryDirectory(prefix=".restoring-", dir=data_dir) as folder,
    ):
        # A damaged SQLite file is the usual reason to restore, so nothing may depend on it.
        occupied = database.file.exists() if database.file else database.revision() is not None
        if occupied and not replace:
            raise InputError(f"{database} exists: add --replace to set it aside and restore")
        taken = [data_dir / name for name in _FOLDERS if (data_dir / name).exists()]
        if taken and not replace:
            raise InputError(f"{taken[0]} exists: add --replace to set it aside and restore")
        unpacked = Path(folder)
        _unpack(backup, unpacked)
        aside = data_dir / dated("replaced")
        with closing(sqlite_file(unpacked / _DATABASE)) as source:
            source.migrate()
            _remember_meanings(source, unpacked / _PLANT_FILE, plant_file.parent)
            if occupied:
                _keep_later_decisions(database, source)
            if not database.file:
                if occupied:
                    back_up(plant, plant_file, aside / "backup.zip")
                database.migrate()
                replace_rows(source, database)
        moves = {
            unpacked / name: data_dir / name for name in _FOLDERS if (unpacked / name).is_dir()
        }
        if share_a_certificate(unpacked, data_dir):
            del moves[unpacked / "certificates"]  # who is trusted now is the later decision
        for name, model in _spectra_models(plant).items():
            if (unpacked / name).is_file() and not model.exists():
                model.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(unpacked / name, model)
        if database.file:
            moves[unpacked / _DATABASE] = database.file
            for suffix in ("-wal", "-shm"):
                _set_aside(Path(f"{database.file}{suffix}"), aside)
        for new, place in moves.items():
            _set_aside(place, aside)
            new.rename(place)
    return aside if aside.exists() else None


def _remember_meanings(restored: Database, its_plant_file: Path, folder: Path) -> None:
    """A database of 0.1.0 does not say what its numbers mean, but the plant file beside it does."""
    with suppress(InputError), restored.writing() as connection:
        if not meanings.remembered(notes.read_all(connection)):
            plant = parse_plant(its_plant_file.read_text(encoding="utf-8-sig"), folder)
            meanings.remember(connection, meanings.given(catalogue_of(plant), parts_of(plant)))


def _keep_later_decisions(present: Database, restored: Database) -> None:
    """A restore must not let anyone back in, nor make a grade good by forgetting a change."""
    url = present.url
    if present.file:  # read-only, so that a damaged file stays as it was
        url = url.set(database=present.file.resolve().as_uri(), query={"mode": "ro", "uri": "true"})
    with suppress(StorageError), closing(Database(url)) as old, old.reading() as connection:
        known = tokens.listing(connection)
        with restored.writing() as target:
            tokens.copy_revocations(target, known)
        recorded = changes.between(connection, None, None)
        with restored.writing() as target:
            kept = {event.at for event in events.of_kinds(target, ("change",))}
            for change in reversed(recorded):
                if change.at not in kept and change.detail["source"] == "person":
                    events.add(target, change)


def _spectra_models(plant: Plant) -> dict[str, Path]:
    """Files outside the data folder that the service cannot start without, by archive name."""
    return {f"models/{name}": station.model for name, station in plant.spectra.items()}


def _set_aside(path: Path, folder: Path) -> None:
    if path.exists():
        folder.mkdir(exist_ok=True)
        shutil.move(path, folder)


def _unpack(backup: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(backup) as archive:
            if json.loads(archive.read(_MANIFEST))["format"] > FORMAT:
                raise InputError(f"{backup} was made by a newer release of Gradecast")
            archive.getinfo(_DATABASE)
            needed = sum(member.file_size for member in archive.infolist())
            if needed > shutil.disk_usage(folder).free:
                raise InputError(
                    f"restoring needs {needed >> 20} MB of free space in {folder.parent}"
                )
            for member in archive.infolist():
                path = Path(archive.extract(member, folder))
                path.chmod(member.external_attr >> 16 & 0o777 | (0o700 if path.is_dir() else 0o600))
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError) as error:
        raise InputError(f"{backup} is not a whole Gradecast backup: {error}") from None
