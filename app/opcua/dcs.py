"""Process values from the DCS, by subscription."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from asyncua import ua
from asyncua.client.client import Client
from asyncua.ua.uaerrors import UaError
from pydantic import ValidationError

from app.config.fields import secret_from
from app.config.sensors import InputConfig
from app.config.service import DcsServerConfig
from app.core.errors import InputError
from app.core.tags import Reading
from app.opcua.dial import LOGIN_REFUSED, DcsServer, check_still_trusted, dial, explain
from app.opcua.watch import Deliver, Watch, reading_of, resolve

RETRY_SECONDS = (0.5, 1.0, 2.0, 5.0)
# A DCS may lock an account after a few wrong passwords.
LOGIN_RETRY_SECONDS = 60.0

log = logging.getLogger(__name__)


class DcsSubscriptions:
    """Delivers every input that names a server: on change, and again each second.

    A subscription is silent about a steady value, so readings carry our own clock: the time at
    which the value was known to hold.
    """

    def __init__(
        self,
        inputs: Mapping[str, InputConfig],
        servers: Mapping[str, DcsServerConfig],
        data_dir: Path,
        deliver: Deliver,
    ) -> None:
        nodes: dict[DcsServer, dict[str, ua.NodeId]] = {}
        for name, config in inputs.items():
            if config.server is not None:
                server = _server_of(name, config, servers, data_dir)
                nodes.setdefault(server, {})[name] = _node_of(name, config)
        self._links = [_Link(server, wanted, deliver) for server, wanted in nodes.items()]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for link in self._links:
                group.create_task(link.run())
            await asyncio.Event().wait()


async def probe_input(
    name: str, config: InputConfig, servers: Mapping[str, DcsServerConfig], data_dir: Path
) -> str:
    """One line on the input's value now. Raises InputError if there can be none."""
    server, node = _server_of(name, config, servers, data_dir), _node_of(name, config)
    try:
        async with dial(server) as client:
            resolved = resolve(node, await client.get_namespace_array())
            data = await client.get_node(resolved).read_data_value(raise_on_bad_status=False)
    except Exception as error:
        raise InputError(f"inputs.{name}: DCS {server.name}: {explain(error)}") from error
    reading = reading_of(data)
    if reading.value is None:
        raise InputError(f"inputs.{name}: {config.node}: {reading.reason}")
    amount = f"{reading.value:g} {config.unit}".strip()
    return f"{amount}, {reading.quality.word}, from {server.config.url}"


class _Link:
    """The inputs of one server, kept subscribed."""

    def __init__(self, server: DcsServer, nodes: dict[str, ua.NodeId], deliver: Deliver) -> None:
        self._server = server
        self._nodes = nodes
        self._deliver = deliver
        self._failures = 0
        self._problem = ""

    async def run(self) -> None:
        while True:
            try:
                async with dial(self._server) as client:
                    await self._follow(client)
            except Exception as error:  # noqa: BLE001 - asyncua raises bare Exception too
                self._fail(error)
                delay = RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)]
                if isinstance(error, LOGIN_REFUSED) and self._server.password:
                    delay = LOGIN_RETRY_SECONDS
                self._failures += 1
                await asyncio.sleep(delay)

    async def _follow(self, client: Client) -> None:
        watch = Watch(client, self._nodes, self._deliver)
        try:
            await watch.start()
            while True:
                await check_still_trusted(client, self._server)
                await watch.tick()
                if self._problem:
                    log.info("DCS %s is connected again", self._server.name)
                self._failures, self._problem = 0, ""
        except Exception as error:
            self._fail(error)  # At once: closing a dead link takes time.
            raise
        finally:
            watch.stop()

    def _fail(self, error: Exception) -> None:
        problem = f"DCS {self._server.name}: {explain(error)}"
        if problem != self._problem:
            log.warning("%s", problem)
        self._problem = problem
        for name in self._nodes:
            self._deliver(name, Reading.bad(time.time(), problem))


def _node_of(name: str, config: InputConfig) -> ua.NodeId:
    with suppress(UaError):
        node = ua.NodeId.from_string((config.node or "").strip())
        is_in_range = not isinstance(node.Identifier, int) or 0 <= node.Identifier < 2**32
        if is_in_range and 0 <= node.NamespaceIndex < 2**16:
            return node
    raise InputError(f"inputs.{name}.node: {config.node!r} is not a node such as ns=2;s=FIC101.PV")


def _server_of(
    name: str, config: InputConfig, servers: Mapping[str, DcsServerConfig], data_dir: Path
) -> DcsServer:
    wanted = config.server or ""
    if wanted not in servers:
        try:
            server = DcsServerConfig(url=wanted)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"inputs.{name}.server: no such [servers] entry; {problem}") from None
        return DcsServer(server.url, server, None, data_dir)
    server = servers[wanted]
    variable = server.password_env
    password = secret_from(variable, f"servers.{wanted}.password_env") if variable else None
    return DcsServer(wanted, server, password, data_dir)
