"""Our OPC UA server on an event loop of its own, for tests that call it from outside."""

import asyncio
import threading
from contextlib import contextmanager

from app.config.service import OpcUaConfig
from app.core.tags import Tag, TagTable, quality_tag
from app.opcua.server import OpcUaServer
from tests.support import free_port

TAGS = [
    Tag("cu_grade", "sensor", "Copper grade", "%", (0, 40)),
    Tag("cu_grade.correction", "sensor", "Bias from the last assays", "%"),
    quality_tag("cu_grade", "sensor"),
    Tag("rougher1.velocity", "camera", "Froth speed", "px/s", (0, 500)),
    Tag("overflow", "alarm", "The cell overflows", data_type="bool"),
    Tag("heartbeat", "service", "Counts up", data_type="int"),
]


@contextmanager
def background_loop():
    """Gives a function that starts a coroutine on another thread, and returns its future."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class Served:
    def __init__(self, start, data_dir, tags, config):
        self._start = start
        self.data_dir = data_dir
        self.port = config.port
        self.url = config.url
        self.tags = TagTable()
        self.tags.define(*tags)
        self.server = OpcUaServer(config, self.tags, data_dir)

    def write(self, name, *readings):
        async def write():
            for reading in readings:
                self.tags.write({name: reading})

        self._start(write()).result()


@contextmanager
def serving(data_dir, tags=TAGS, **settings):
    with background_loop() as start:
        served = Served(start, data_dir, tags, OpcUaConfig(**{"port": free_port()} | settings))
        start(served.server.__aenter__()).result()
        try:
            yield served
        finally:
            start(served.server.__aexit__()).result()
