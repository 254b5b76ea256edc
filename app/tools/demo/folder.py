"""The demo's folder. A marker in it says which plant it holds, and when that plant began."""

import json
import time
from pathlib import Path

from app.core.errors import InputError

_MARKER = "demo.json"
_VERSION = 1


def claim(folder: Path, plant: str) -> float:
    """The plant's origin in time. Simulated values must never get into a real plant's data."""
    marker = folder / _MARKER
    if not marker.exists():
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"--data-dir: {folder} holds other files: give an empty folder")
        origin = time.time() // 60 * 60  # on the grid of any usual period
        marker.write_text(json.dumps({"version": _VERSION, "plant": plant, "origin": origin}))
    try:
        saved = json.loads(marker.read_bytes())
        if saved["version"] > _VERSION:
            raise InputError(f"--data-dir: {folder} was made by a newer release")
        if saved["plant"] != plant:
            raise InputError(f"--data-dir: {folder} holds the {saved['plant']} demo: give another")
        return float(saved["origin"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"--data-dir: {marker} is damaged: give an empty folder") from None
