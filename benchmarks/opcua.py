"""The OPC UA server under 200 cameras of 45 tags, beside the usual way of using asyncua.

Run `python -m benchmarks.opcua`. Every tag changes each second. Figures are the server process's
CPU time, so other work on the machine hardly moves them; clients run in another process.
"""

import asyncio
import gc
import logging
import multiprocessing
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

from asyncua import Client, Server, ua

from app.config.service import OpcUaConfig
from app.core.tags import Reading, Tag, TagTable
from app.opcua.server import OpcUaServer
from tests.support import free_port

CAMERAS = [[f"cell{camera}.feature{feature}" for feature in range(45)] for camera in range(200)]
NAMES = [name for camera in CAMERAS for name in camera]
SECONDS = 5
LOADS = {"no client": (0, 0), "1 client x 9000 tags": (1, 9000), "20 clients x 900 tags": (20, 900)}


@asynccontextmanager
async def ours(config):
    tags = TagTable()
    tags.define(*(Tag(name, "camera", "A feature", "px", (0, 1)) for name in NAMES))

    async def write(camera):
        now = time.time()
        tags.write({name: Reading(random.random(), now) for name in camera})

    with tempfile.TemporaryDirectory() as folder:
        async with OpcUaServer(config, tags, Path(folder)):
            yield write


@asynccontextmanager
async def usual(config):
    server = Server()
    await server.init()
    server.set_endpoint(config.url)
    index = await server.register_namespace("urn:gradecast")
    for camera in CAMERAS:
        folder = await server.nodes.objects.add_folder(index, camera[0].partition(".")[0])
        for name in camera:
            node = await folder.add_variable(ua.NodeId(name, index), name, 0, ua.VariantType.Float)
            await node.add_property(ua.NodeId(f"{name}/r", index), "0:EURange", ua.Range(0, 1))
            await node.add_property(
                ua.NodeId(f"{name}/u", index), "0:EngineeringUnits", ua.EUInformation()
            )

    async def write(camera):
        now = datetime.now(UTC)
        for name in camera:
            value = ua.Variant(random.random(), ua.VariantType.Float)
            data = ua.DataValue(value, SourceTimestamp=now, ServerTimestamp=now)
            await server.write_attribute_value(ua.NodeId(name, index), data)

    async with server:
        yield write


def subscribe(url, clients, each, pipe):
    """Subscribe, read every tag in one call, then count changes until told to stop."""
    changes = 0

    def count(result):
        nonlocal changes
        changes += sum(
            len(data.MonitoredItems) for data in result.NotificationMessage.NotificationData
        )

    async def run():
        async with AsyncExitStack() as stack:
            nodes = [ua.NodeId(name, 2) for name in NAMES]
            for _ in range(clients):
                client = Client(url, timeout=120, watchdog_intervall=120)
                await stack.enter_async_context(client)
                terms = ua.CreateSubscriptionParameters(1000, 1000, 10, 0, True)
                subscription = (
                    await client.uaclient.create_subscription(terms, count)
                ).SubscriptionId
                items = [
                    ua.MonitoredItemCreateRequest(
                        ua.ReadValueId(node, ua.AttributeIds.Value),
                        ua.MonitoringMode.Reporting,
                        ua.MonitoringParameters(handle, QueueSize=1),
                    )
                    for handle, node in enumerate(random.sample(nodes, each))
                ]
                request = ua.CreateMonitoredItemsParameters(subscription, ItemsToCreate=items)
                await client.uaclient.create_monitored_items(request)
            if clients:
                await client.uaclient.read_attributes(nodes, ua.AttributeIds.Value)
            pipe.send("subscribed")
            await asyncio.to_thread(pipe.recv)
            pipe.send(changes)

    logging.disable()
    asyncio.run(run())


async def measure_load(url, write, clients, each):
    longest = 0.0

    async def watch_loop():
        nonlocal longest
        while True:
            before = time.thread_time()
            await asyncio.sleep(0.005)
            longest = max(longest, time.thread_time() - before)

    watcher = asyncio.create_task(watch_loop())
    near, far = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=subscribe, args=(url, clients, each, far)
    )
    process.start()
    await asyncio.to_thread(near.recv)
    began, cpu = time.monotonic(), time.process_time()
    for step, camera in enumerate(CAMERAS * SECONDS):
        await write(camera)
        await asyncio.sleep(began + (step + 1) / len(CAMERAS) - time.monotonic())
    cpu = (time.process_time() - cpu) / SECONDS
    near.send("stop")
    changes = await asyncio.to_thread(near.recv)
    await asyncio.to_thread(process.join)
    watcher.cancel()
    assert changes >= clients * each * 2, "the clients were not kept up to date"
    return 1000 * cpu, 1000 * longest


def measure(serve):
    async def run():
        config, began = OpcUaConfig(port=free_port()), time.process_time()
        async with serve(config) as write:
            figures = {"start, ms": 1000 * (time.process_time() - began)}
            gc.freeze()  # As the service does once it has started.
            for load, (clients, each) in LOADS.items():
                cpu, longest = await measure_load(config.url, write, clients, each)
                figures[f"{load}: ms a second"] = cpu
                figures[f"{load}: longest hold of the loop, ms"] = longest
            return figures

    logging.disable()
    return asyncio.run(run())


def main():
    results = []
    for serve in (ours, usual):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            results.append(fresh.submit(measure, serve).result())
    print(f"{'CPU time':<54}{'Gradecast':>10}{'usual':>8}{'ratio':>7}")
    for name, figure in results[0].items():
        baseline = results[1][name]
        print(f"{name:<54}{figure:>10.0f}{baseline:>8.0f}{baseline / figure:>7.1f}")


if __name__ == "__main__":
    main()
