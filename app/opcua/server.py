"""The OPC UA server: every tag of the table, read-only, for a DCS."""

import asyncio
import logging
import os
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Self

from asyncua import ua
from asyncua.server.server import Server

from app.config.service import OpcUaConfig, is_loopback
from app.core.certificates import OwnCertificate, is_in_date, own_certificate
from app.core.errors import InputError
from app.core.tags import NAMESPACE, TagTable
from app.opcua.bulk import MOST_OPERATIONS
from app.opcua.connections import Connection, Gate
from app.opcua.feed import Feed
from app.opcua.nodes import TagNodes
from app.opcua.sessions import ReadOnlyServer
from app.opcua.trust import TrustStore

log = logging.getLogger(__name__)

_ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
_UNENCRYPTED = [ua.SecurityPolicyType.NoSecurity, ua.SecurityPolicyType.Basic256Sha256_Sign]
_OPERATION_LIMITS = [
    "MaxNodesPerRead",
    "MaxNodesPerBrowse",
    "MaxNodesPerTranslateBrowsePathsToNodeIds",
    "MaxMonitoredItemsPerCall",
]


class OpcUaServer:
    """Serves inside `async with`, which raises InputError if it cannot start."""

    def __init__(self, config: OpcUaConfig, tags: TagTable, data_dir: Path) -> None:
        self._config = config
        self._tags = tags
        self._data_dir = data_dir
        self._gate = Gate(config, TrustStore(data_dir, "clients"))

    @property
    def clients(self) -> int:
        return sum(channel.has_session for channel in self._gate.channels)

    async def __aenter__(self) -> Self:
        own = await asyncio.to_thread(own_certificate, self._data_dir, [self._config.host])
        if not is_in_date(own.certificate):
            log.warning("%s is out of date, and a DCS may refuse it", own.certificate_file)
        if not self._config.needs_encryption and not is_loopback(self._config.host):
            log.warning('OPC UA has security = "none": anyone who reaches its port can read it')
        server = await self._build(own)
        async with AsyncExitStack() as stack:
            await server.iserver.start()
            stack.push_async_callback(_cancel, server.iserver.time_task)
            stack.push_async_callback(_cancel, asyncio.create_task(self._each_second()))
            stack.push_async_callback(self._disconnect_all)
            stack.callback((await self._listen(server)).close)
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()

    async def _build(self, own: OwnCertificate) -> Server:
        core = ReadOnlyServer(self._config.max_subscriptions)
        core.certificate, core.private_key = own.certificate, own.key
        server = Server(core)
        server.name = server.manufacturer_name = "Gradecast"
        server.product_uri = NAMESPACE
        server.application_type = ua.ApplicationType.Server
        await server.init()
        await server.set_application_uri(own.application_uri)
        await server.register_namespace(NAMESPACE)
        release = version("gradecast")
        await server.set_build_info(
            NAMESPACE, server.name, server.name, release, release, datetime.now(UTC)
        )
        for limit in _OPERATION_LIMITS:
            number = getattr(ua.ObjectIds, f"Server_ServerCapabilities_OperationLimits_{limit}")
            await server.get_node(number).write_value(MOST_OPERATIONS, ua.VariantType.UInt32)
        await server.nodes.server.set_event_notifier([])
        server.set_endpoint(self._config.url)
        server.set_identity_tokens([ua.AnonymousIdentityToken])
        server.set_security_policy(
            _ENCRYPTED if self._config.needs_encryption else _UNENCRYPTED + _ENCRYPTED
        )
        await server._setup_server_nodes()
        core.aspace._nodes = TagNodes(core.aspace, self._tags)
        core.feed = self._feed = Feed(core.aspace, self._tags, self._config.max_items)
        return server

    async def _listen(self, server: Server) -> asyncio.Server:
        host, port = self._config.host, self._config.port
        try:
            return await asyncio.get_running_loop().create_server(
                lambda: Connection(server.iserver, server._policies, self._gate), host, port
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise InputError(
                f"opcua: cannot listen on {host} port {port} ({cause}). "
                "Check host and port under [opcua]"
            ) from None

    async def _each_second(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._feed.announce_clock()
            try:
                await self._gate.sweep()
            except OSError as error:
                log.warning("Cannot read the trusted OPC UA clients: %s", error)

    async def _disconnect_all(self) -> None:
        for channel in self._gate.channels:
            channel.drop(ua.StatusCodes.BadShutdown)
            await channel.close()


async def _cancel(task: asyncio.Task[None] | None) -> None:
    if task:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
