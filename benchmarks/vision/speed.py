"""CPU time for a pair of frames, against the textbook: `python -m benchmarks.vision.speed`.

Both sides start from two decoded frames, on one thread, with nothing kept from earlier pairs.
"""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from app.tools.simulator.froth import Froth, FrothRenderer
from benchmarks.support import footage, textbook
from benchmarks.vision.accuracy import row, table
from camera.analyzer import FrothAnalyzer
from camera.frames import Frame, FrameHistory
from tests.support import GRADECAST, shared_data

FULL_HD = 1920, 1080
# Brute-force matching grows with the square of the keypoints.
TOO_SLOW_FOR_THE_TEXTBOOK = "1080p, rendered, d32 15 px", "4K, port_coarse.mp4 enlarged"


def cpu_time(work, *arguments, runs):
    times = []
    for _ in range(runs):
        started = time.process_time()
        work(*arguments)
        times.append(time.process_time() - started)
    return float(np.median(times))


def ours(earlier, frame):
    analyzer = FrothAnalyzer()
    history = FrameHistory(analyzer.view)
    history.add(Frame(earlier, 0.0))
    measurement = analyzer.measure(*history.add(Frame(frame, 0.04)))
    assert None not in (measurement.values[name].value for name in ("velocity", "bubble_d32"))


def rendered(size, d32, count=2):
    renderer = FrothRenderer(*size)
    return [renderer.render(Froth(d32=d32, velocity=(60, 150))) for _ in range(count)]


def pairs(froth):
    def enlarged(name, size):
        frames = footage.read(froth / name, 2)
        return [cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) for frame in frames]

    for name in ("pale.avi", "port_coarse.mp4", "sequences/medium_0003", "sequences/low_0025"):
        yield f"1080p, {Path(name).name} enlarged", enlarged(name, FULL_HD)
    yield "1080p, rendered, d32 60 px", rendered(FULL_HD, 60)
    yield "1080p, rendered, d32 15 px", rendered(FULL_HD, 15)
    for name in ("port_fast.mp4", "port_coarse.mp4", "sequences/high_0002", "sequences/low_0025"):
        yield f"800x600, {Path(name).name}", footage.read(froth / name, 2)
    yield "4K, port_coarse.mp4 enlarged", enlarged("port_coarse.mp4", (3840, 2160))
    coarse = footage.read(froth / "port_coarse.mp4", 2)
    yield "200x200 of port_coarse.mp4", [frame[300:500, 200:400] for frame in coarse]


def whole_command(clip, jobs):
    """Seconds on the clock, and the most memory held, in MB."""
    started, most = time.monotonic(), 0
    with tempfile.TemporaryDirectory() as folder:
        command = [GRADECAST, "analyze", clip, "--out", f"{folder}/out.csv", "--jobs", str(jobs)]
        process = psutil.Popen(command)
        while process.poll() is None:
            most = max(most, process.memory_info().rss)
            time.sleep(0.05)
    return time.monotonic() - started, most / 1e6


def main():
    cv2.setNumThreads(1)
    table("CPU time of a pair", "Pair", ["Textbook, ms", "Gradecast, ms", "Times faster"])
    for name, frames in pairs(shared_data() / "froth"):
        own = cpu_time(ours, *frames, runs=11)
        if name in TOO_SLOW_FOR_THE_TEXTBOOK:
            row(name, ["not run", f"{own * 1e3:.1f}", ""])
            continue
        baseline = cpu_time(textbook.measure, *frames, runs=1 if frames[0].size > 2e6 else 3)
        row(name, [f"{baseline * 1e3:.0f}", f"{own * 1e3:.1f}", f"{baseline / own:.0f}"])

    results = []
    with tempfile.TemporaryDirectory() as folder:
        frames = rendered(FULL_HD, 60, 50)
        for loops, jobs in ((2, 1), (2, psutil.cpu_count()), (10, psutil.cpu_count())):
            repeat = "-preset", "ultrafast", "-vf", f"loop={loops - 1}:50"
            clip = footage.write_h264(Path(folder) / "clip.mp4", frames, *repeat)
            seconds, megabytes = whole_command(clip, jobs)
            results.append((50 * loops, [jobs, f"{50 * loops / seconds:.0f}", f"{megabytes:.0f}"]))
    table("gradecast analyze, 1080p H.264", "Frames", ["Jobs", "Frames a second", "Memory, MB"])
    for result in results:
        row(*result)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
