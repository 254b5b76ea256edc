"""One run of `analyze`, from the source to the summary."""

import itertools
import signal
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from app.tools.analyze.footage import Footage, Shot, open_footage
from app.tools.analyze.measuring import core_count, measure_footage
from app.tools.analyze.report import Outputs, Tally, write_report
from camera.analyzer import FrothAnalyzer
from camera.stages.colour import lamp_gains, patch_colour
from camera.video.address import Address
from camera.view import View
from common.quality import Quality


@dataclass(frozen=True)
class Pace:
    every: int
    fps: float | None
    duration: float | None
    jobs: int | None


def analyze(address: Address, view: View, pace: Pace, outputs: Outputs) -> None:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    outputs.check_apart_from(Path(address.target))
    footage = open_footage(address, pace.fps)
    # Nothing is written until the source has given a frame that fits the view.
    first = next(footage.shots)
    if first.image is not None:
        view.region(first.image.shape[1], first.image.shape[0])
        view = _with_reference_colour(view, first, console)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal or outputs.features is None,
    ) as progress:
        shots = _until_stopped(itertools.chain([first], footage.shots), footage, pace.duration)
        footage.shots = iter(progress.track(shots, footage.count, description="Measuring"))
        analyzer = FrothAnalyzer(view)
        results = measure_footage(
            footage,
            analyzer,
            every=pace.every,
            jobs=pace.jobs or core_count(),
            overlays=outputs.overlays is not None,
        )
        tally = write_report(results, footage, analyzer.features, outputs)
    _summarise(tally, footage, console)


def _with_reference_colour(view: View, first: Shot, console: Console) -> View:
    """Without a stated colour, the lamp's drift is measured from the first frame."""
    if view.reference_patch is None or view.reference_colour or first.image is None:
        return view
    if lamp_gains(first.image, view) is None:
        return view
    red, green, blue = patch_colour(first.image, view.reference_patch).round(1).tolist()
    console.print(f"From the first frame: reference_colour = [{red}, {green}, {blue}]")
    return replace(view, reference_colour=(red, green, blue))


def _until_stopped(
    shots: Iterator[Shot], footage: Footage, duration: float | None
) -> Iterator[Shot]:
    """A signal is how a live run ends, with its rows. It gives up any other, drafts and all."""
    stops: list[int] = []
    if footage.is_live:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: stops.append(received))
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    for shot in shots:
        if stops or (duration is not None and (shot.time or 0.0) >= duration):
            return
        yield shot


def _summarise(tally: Tally, footage: Footage, console: Console) -> None:
    total = tally.qualities.total()
    counts = ", ".join(f"{tally.qualities[each]} {each.word}" for each in reversed(Quality))
    console.print(f"Measured {total} frame{'s' * (total != 1)}: {counts}")
    for reason, count in tally.reasons.most_common(3):
        console.print(f"  {count} x {reason}")
    for warning in footage.warnings:
        console.print(f"Warning: {warning}")
