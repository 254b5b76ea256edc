"""The page's memory over many refreshes, and how soon it tells of a lost service.

python -m benchmarks.page [SECONDS]

Each view stays on the demo for SECONDS, with its pauses between refreshes taken out.
"""

import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.probes import footprint
from tests.support.browser import Screen, chromium
from tests.support.demo import running_demo

HURRY = """
const wait = setTimeout;
const pauses = new Set([700, 1000, 1500, 3000, 5000, 10000]);
window.setTimeout = (run, ms, ...rest) => wait(run, pauses.has(ms) ? ms / 100 : ms, ...rest);
const ask = fetch;
window.requests = 0;
window.fetch = (...request) => (window.requests++, ask(...request));
"""
BANNER_SHOWN = """new Promise((shown) => {
    const shell = document.querySelector(".shell");
    const check = () => shell.dataset.link === "lost" && shown(Date.now() / 1000);
    new MutationObserver(check).observe(shell, { attributes: true });
    check();
})"""


def renderer_memory():
    """In MB, pictures and canvases included, which the script heap leaves out."""
    renderers = (
        process
        for process in psutil.Process().children(recursive=True)
        if "--type=renderer" in " ".join(process.cmdline())
    )
    return max(process.memory_full_info().uss for process in renderers) / 1e6


def soak(browser, demo, view, seconds):
    screen = Screen(browser, demo.url)
    screen.page.add_init_script(HURRY)
    page = screen.open(demo.token, view)
    tools = screen.context.new_cdp_session(page)
    for _ in range(6):
        page.wait_for_timeout(1000 * seconds / 6)
        tools.send("HeapProfiler.collectGarbage")
        heap = tools.send("Runtime.getHeapUsage")["usedSize"] / 1e6
        counts = tools.send("Memory.getDOMCounters")
        print(
            f"{view:9} {page.evaluate('requests'):8} {heap:8.1f} {counts['nodes']:6}"
            f" {counts['jsEventListeners']:10} {renderer_memory():11.0f}   {footprint(demo.process.pid)}",
            flush=True,
        )
    screen.context.close()


def seconds_to_banner(browser, demo):
    screen, delays = Screen(browser, demo.url), []
    page = screen.open(demo.token)
    for turn in range(4):
        page.wait_for_timeout(2000 + 250 * turn)
        demo.process.send_signal(signal.SIGSTOP)
        stopped = time.time()
        try:
            delays.append(page.evaluate(BANNER_SHOWN) - stopped)
        finally:
            demo.process.send_signal(signal.SIGCONT)
        screen.wait_until("live")
    return delays


def main(seconds=120.0):
    with (
        tempfile.TemporaryDirectory() as folder,
        running_demo(Path(folder)) as demo,
        chromium() as browser,
    ):
        print(
            "view      requests  heap MB  nodes  listeners renderer MB; the service: MB, processes, "
            "threads, open files"
        )
        for view in ("overview", "cell"):
            soak(browser, demo, view, seconds)
        delays = seconds_to_banner(browser, demo)
        print(f"A frozen service is reported after {min(delays):.1f} to {max(delays):.1f} s")
        demo.stop()


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
