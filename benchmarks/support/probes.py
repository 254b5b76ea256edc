"""What the benchmarks of the running service measure it with."""

import http.client
import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import psutil

READS_A_SECOND = 5


def cpu_share(processes, seconds):
    """The cores that each process uses over the next `seconds`."""

    def used():
        return np.array([sum(process.cpu_times()[:2]) for process in processes])

    before, began = used(), time.monotonic()
    time.sleep(seconds)
    return (used() - before) / (time.monotonic() - began)


def footprint(pid=None):
    """Memory in MB, processes, threads and open files, of a process and all that it started."""
    processes = [first := psutil.Process(pid), *first.children(recursive=True)]
    memory = sum(process.memory_info().rss for process in processes) / 1e6
    threads = sum(process.num_threads() for process in processes)
    files = sum(process.num_fds() for process in processes)
    return f"{memory:9.0f} {len(processes):9} {threads:7} {files:10}"


def percentiles(seconds):
    if not len(seconds):
        return "none"
    median, high, most = 1000 * np.percentile(seconds, [50, 99, 100])
    return f"median {median:.1f}, 99% {high:.1f}, most {most:.1f} ms, of {len(seconds)}"


@contextmanager
def timed_rest_reads(service, tag, clients, seconds):
    """Clients in another process read a tag at random moments. The list fills at the end."""
    durations = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        token = service.tokens["viewer"]
        reading = pool.submit(_read_together, service.http_port, token, tag, clients, seconds)
        yield durations
        durations += reading.result()


def _read_together(port, token, tag, clients, seconds):
    def read(seed):
        pauses, durations, until = random.Random(seed), [], time.monotonic() + seconds
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            while time.monotonic() < until:
                time.sleep(pauses.uniform(0, 2 / READS_A_SECOND))
                asked = time.perf_counter()
                headers = {"Authorization": f"Bearer {token}"}
                connection.request("GET", f"/api/v1/tags/{tag}", headers=headers)
                answer = connection.getresponse()
                body = answer.read()
                durations.append(time.perf_counter() - asked)
                assert answer.status == 200, body
        return durations

    with ThreadPoolExecutor(clients) as threads:
        return [each for durations in threads.map(read, range(clients)) for each in durations]
