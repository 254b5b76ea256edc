"""The OPC UA client: process values from the DCS, over a link that is checked every second."""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from asyncua import ua
from asyncua.crypto import security_policies as policies
from asyncua.crypto.uacrypto import x509_from_der
from asyncua.ua import uaerrors
from cryptography import x509
from pydantic import ValidationError

from app.config.fields import secret_from
from app.config.sensors import InputConfig
from app.config.service import DcsServerConfig, is_loopback
from app.core.certificates import common_name, is_in_date, own_certificate, thumbprint
from app.core.errors import InputError
from app.core.tags import LARGEST_VALUE, NAMESPACE, WAITING, Reading
from app.core.times import spoken
from app.opcua.overrides.sessions import DcsClient
from app.opcua.trust import TrustStore
from common.quality import Quality

# A dead link must turn its inputs bad within 10 s: a check, plus the longer of the two time-outs.
CHECK_SECONDS = 1.0
REQUEST_SECONDS = 5.0
SILENT_SECONDS = 6.0
RETRY_SECONDS = (0.5, 1.0, 2.0, 5.0)  # Quick after a blip, and then light on a DCS that is down.
LOGIN_RETRY_SECONDS = 60.0  # A DCS may lock an account after a few wrong passwords.
MISSING_NODE_RETRY_SECONDS = 10.0  # A node may appear later, when its controller is loaded.
NODES_PER_CALL = 100  # A server may limit the size of a call, and we do not ask for its limit.

Deliver = Callable[[str, Reading], None]

log = logging.getLogger(__name__)

_Mode = ua.MessageSecurityMode
_MODES = {"encrypted": _Mode.SignAndEncrypt, "signed": _Mode.Sign, "none": _Mode.None_}
_BEST_FIRST: list[Any] = [
    policies.SecurityPolicyAes256Sha256RsaPss,
    policies.SecurityPolicyAes128Sha256RsaOaep,
    policies.SecurityPolicyBasic256Sha256,
    policies.SecurityPolicyNone,
]
_LOGIN_REFUSED = (
    uaerrors.BadUserAccessDenied,
    uaerrors.BadIdentityTokenRejected,
    uaerrors.BadIdentityTokenInvalid,
)
_CERTIFICATE_REFUSED = (
    uaerrors.BadCertificateUntrusted,
    uaerrors.BadCertificateInvalid,
    uaerrors.BadSecurityChecksFailed,
)

# These say that the process no longer updates the value. Other uncertain values are still measured.
_NOT_UPDATED = (
    "UncertainLastUsableValue",
    "UncertainNoCommunicationLastUsableValue",
    "UncertainSubstituteValue",
    "UncertainInitialValue",
    "UncertainTransducerInManual",
    "UncertainSimulatedValue",
)


class DcsSubscriptions:
    """Delivers every input that names a server: on change, and again each second.

    A subscription is silent about a steady value, so readings carry our own clock: the time at
    which the value was known to hold. One that the DCS says is no longer updated is not renewed.
    """

    def __init__(
        self,
        inputs: Mapping[str, InputConfig],
        servers: Mapping[str, DcsServerConfig],
        data_dir: Path,
        deliver: Deliver,
    ) -> None:
        by_server: dict[_Server, dict[str, _Input]] = {}
        for name, config in inputs.items():
            if config.server is not None:
                server = _server_of(name, config, servers, data_dir)
                by_server.setdefault(server, {})[name] = _Input(
                    _node_of(name, config), config.stale_after
                )
        self._links = [_Link(server, wanted, deliver) for server, wanted in by_server.items()]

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
        async with _session(server) as client:
            resolved = _resolve(node, await client.get_namespace_array())
            data = await client.get_node(resolved).read_data_value(raise_on_bad_status=False)
            dcs_time = await _time_of(client)
    except Exception as error:
        raise InputError(f"inputs.{name}: DCS {server.name}: {_explain(error)}") from error
    probed = _Input(node, config.stale_after)
    reading = probed.take(data, dcs_time)
    if reading.value is None:
        raise InputError(f"inputs.{name}: {config.node}: {reading.reason}")
    amount = f"{reading.value:g} {config.unit}".strip()
    return f"{amount}, {reading.quality.word}, from {server.config.url}"


@dataclass(frozen=True)
class _Server:
    name: str
    config: DcsServerConfig
    password: str | None = field(repr=False)
    data_dir: Path


def _server_of(
    name: str, config: InputConfig, servers: Mapping[str, DcsServerConfig], data_dir: Path
) -> _Server:
    wanted = config.server or ""
    if wanted not in servers:
        try:
            server = DcsServerConfig(url=wanted)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"inputs.{name}.server: no such [servers] entry; {problem}") from None
        return _Server(server.url, server, None, data_dir)
    server = servers[wanted]
    variable = server.password_env
    password = secret_from(variable, f"servers.{wanted}.password_env") if variable else None
    return _Server(wanted, server, password, data_dir)


def _node_of(name: str, config: InputConfig) -> ua.NodeId:
    with suppress(uaerrors.UaError):
        node = ua.NodeId.from_string((config.node or "").strip())
        is_in_range = not isinstance(node.Identifier, int) or 0 <= node.Identifier < 2**32
        if is_in_range and 0 <= node.NamespaceIndex < 2**16:
            return node
    raise InputError(f"inputs.{name}.node: {config.node!r} is not a node such as ns=2;s=FIC101.PV")


class _Input:
    """A node's latest value. It outlives a session, so that connecting again renews nothing."""

    def __init__(self, node: ua.NodeId, stale_after: float) -> None:
        self.node, self._stale_after = node, stale_after
        self._latest = WAITING
        self._stopped_at: float | None = None  # when updates stopped, on the monotonic clock
        self._stopped_value: float | None = None

    def take(self, data: ua.DataValue, dcs_time: datetime | None) -> Reading:
        """The reading to deliver for a value from the DCS, whose clock now shows `dcs_time`."""
        self._latest = reading = _reading_of(data)
        if reading.value is None:
            return reading
        if _status_name(data) in _NOT_UPDATED:
            # Its age is taken on the DCS's own clock, which may be far from ours.
            stamp = data.SourceTimestamp or data.ServerTimestamp
            age = (dcs_time - stamp).total_seconds() if dcs_time and stamp else 0.0
            stopped_at = time.monotonic() - max(age, 0.0)
            if self._stopped_at is not None and self._stopped_value == reading.value:
                stopped_at = min(stopped_at, self._stopped_at)
            self._stopped_at, self._stopped_value = stopped_at, reading.value
            return self.again() or reading
        self._stopped_at = None
        return reading

    def again(self) -> Reading | None:
        """The reading to deliver while the DCS is silent about it. None leaves it to age."""
        latest, now = self._latest, time.time()
        if self._stopped_at is None or latest.value is None:
            return replace(latest, time=now)
        if time.monotonic() - self._stopped_at < self._stale_after:
            return None
        age = spoken(self._stale_after)
        return Reading.bad(now, f"{latest.reason}, and the value is more than {age} old")


class _Link:
    """The inputs of one server, kept subscribed."""

    def __init__(self, server: _Server, inputs: dict[str, _Input], deliver: Deliver) -> None:
        self._server = server
        self._inputs = inputs
        self._deliver = deliver
        self._failures = 0
        self._problem = ""

    async def run(self) -> None:
        while True:
            try:
                async with _session(self._server) as client:
                    await self._follow(client)
            except Exception as error:  # noqa: BLE001 - asyncua raises bare Exception too
                _stop_if_cancelled()
                self._fail(error)
                delay = RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)]
                if isinstance(error, _LOGIN_REFUSED) and self._server.password:
                    delay = LOGIN_RETRY_SECONDS
                self._failures += 1
                await asyncio.sleep(delay)

    async def _follow(self, client: DcsClient) -> None:
        subscription = _Subscription(client, self._inputs, self._deliver)
        try:
            await subscription.start()
            while True:
                _stop_if_cancelled()
                await _require_still_trusted(client, self._server)
                await subscription.check()
                if self._problem:
                    log.info("DCS %s is connected again", self._server.name)
                self._failures, self._problem = 0, ""
        except Exception as error:
            self._fail(error)  # At once: closing a dead link takes time.
            raise
        finally:
            subscription.stop()

    def _fail(self, error: Exception) -> None:
        problem = f"DCS {self._server.name}: {_explain(error)}"
        if problem != self._problem:
            log.warning("%s", problem)
        self._problem = problem
        for name in self._inputs:
            self._deliver(name, Reading.bad(time.time(), problem))


def _stop_if_cancelled() -> None:
    """asyncua waits with `wait_for`, which before Python 3.12 loses a cancellation that comes
    together with an answer or an error. The service would then never stop."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError


class _Subscription:
    """Delivers values only while both the server and the subscription are seen to work."""

    def __init__(self, client: DcsClient, inputs: dict[str, _Input], deliver: Deliver) -> None:
        self._client = client
        self._inputs = inputs
        self._deliver = deliver
        self._names = list(inputs)  # An item's handle is its place in this list.
        self._heard_of: set[str] = set()  # In this session.
        self._dcs_time: datetime | None = None  # As of the latest check.
        self._missing = list(range(len(inputs)))  # Handles that have no item yet.
        self._heard_at = self._asked_at = time.monotonic()
        self._next_message = 1
        self._lost_a_message = False
        self._ended = ""

    async def start(self) -> None:
        await self._require_running()
        wanted: Any = ua.CreateSubscriptionParameters()
        wanted.RequestedPublishingInterval = 1000 * CHECK_SECONDS / 2
        wanted.RequestedMaxKeepAliveCount = 2  # A sign of life for each check.
        wanted.RequestedLifetimeCount = 120  # A minute, like the session.
        wanted.PublishingEnabled = True
        self._terms = await self._client.uaclient.create_subscription(wanted, self._on_publish)
        await self._monitor_missing()

    def stop(self) -> None:
        self._ended = self._ended or "the session is closed"

    async def check(self) -> None:
        """Wait, then deliver the values again with the present time. Raises if the link is dead."""
        await asyncio.sleep(CHECK_SECONDS)
        await self._require_running()
        if self._ended:
            raise _LinkError(self._ended)
        terms, now = self._terms, time.monotonic()
        keep_alive = terms.RevisedPublishingInterval * terms.RevisedMaxKeepAliveCount / 1000
        if now - self._heard_at > max(SILENT_SECONDS, 1.5 * keep_alive):
            raise _LinkError("its subscription has gone silent")
        if self._lost_a_message:
            await self._read_again()
        for name in self._heard_of:
            if reading := self._inputs[name].again():
                self._deliver(name, reading)
        if self._missing and now - self._asked_at > MISSING_NODE_RETRY_SECONDS:
            await self._monitor_missing()

    async def _require_running(self) -> None:
        state = await self._client.nodes.server_state.read_value()
        if state != ua.ServerState.Running:
            raise _LinkError(f"its state is {ua.ServerState(state).name}")
        self._dcs_time = await _time_of(self._client)

    async def _read_again(self) -> None:
        self._lost_a_message = False
        for handles, nodes in await self._in_batches(list(range(len(self._names)))):
            values = await self._client.uaclient.read_attributes(nodes, ua.AttributeIds.Value)
            for handle, data in zip(handles, values, strict=True):
                if handle not in self._missing:
                    self._take(handle, data)

    async def _in_batches(self, handles: list[int]) -> list[tuple[list[int], list[ua.NodeId]]]:
        namespaces = await self._client.get_namespace_array()
        nodes = [_resolve(self._inputs[self._names[handle]].node, namespaces) for handle in handles]
        starts = range(0, len(nodes), NODES_PER_CALL)
        cuts = [slice(start, start + NODES_PER_CALL) for start in starts]
        return [(handles[cut], nodes[cut]) for cut in cuts]

    async def _monitor_missing(self) -> None:
        missing, self._missing = self._missing, []
        for handles, nodes in await self._in_batches(missing):
            request: Any = ua.CreateMonitoredItemsParameters()
            request.SubscriptionId = self._terms.SubscriptionId
            request.TimestampsToReturn = ua.TimestampsToReturn.Both
            request.ItemsToCreate = list(map(_item, handles, nodes))
            results = await self._client.uaclient.create_monitored_items(request)
            for handle, result in zip(handles, results, strict=True):
                if result.StatusCode.is_bad():
                    self._missing.append(handle)
                    self._take(handle, ua.DataValue(StatusCode=result.StatusCode))
        self._asked_at = time.monotonic()

    def _on_publish(self, result: ua.PublishResult) -> None:
        if self._ended:
            return
        self._heard_at = time.monotonic()
        message = result.NotificationMessage
        # After a lost message, a steady value that we hold may no longer be the true one.
        self._lost_a_message |= message.SequenceNumber > self._next_message
        notifications: list[Any] = message.NotificationData or []
        self._next_message = message.SequenceNumber + bool(notifications)
        for notification in notifications:
            if isinstance(notification, ua.StatusChangeNotification):
                self._ended = f"it ended the subscription ({notification.Status.name})"
            elif isinstance(notification, ua.DataChangeNotification):
                for change in notification.MonitoredItems:
                    self._take(change.ClientHandle, change.Value)

    def _take(self, handle: int, data: ua.DataValue) -> None:
        name = self._names[handle]
        self._heard_of.add(name)
        self._deliver(name, self._inputs[name].take(data, self._dcs_time))


def _item(handle: int, node: ua.NodeId) -> ua.MonitoredItemCreateRequest:
    sampling = ua.MonitoringParameters(
        ClientHandle=ua.IntegerId(handle),
        SamplingInterval=ua.Duration(1000 * CHECK_SECONDS / 2),
        QueueSize=ua.Counter(1),
    )
    target = ua.ReadValueId(node, ua.IntegerId(ua.AttributeIds.Value))
    return ua.MonitoredItemCreateRequest(target, ua.MonitoringMode.Reporting, sampling)


async def _time_of(client: DcsClient) -> datetime | None:
    """What the server's clock shows, if it tells."""
    clock = client.get_node(ua.ObjectIds.Server_ServerStatus_CurrentTime)
    data = await clock.read_data_value(raise_on_bad_status=False)
    shown = data.Value.Value if data.Value else None
    return shown if isinstance(shown, datetime) else None


def _status_name(data: ua.DataValue) -> str:
    # The low half of a status holds limit and overflow flags.
    return ua.StatusCode(ua.UInt32((data.StatusCode or ua.StatusCode()).value & 0xFFFF0000)).name


def _reading_of(data: ua.DataValue) -> Reading:
    now, status, name = time.time(), data.StatusCode or ua.StatusCode(), _status_name(data)
    if name == "BadNodeIdUnknown":
        return Reading.bad(now, f"The DCS has no such node ({name})")
    if status.is_bad():
        return Reading.bad(now, f"The DCS reports {name}")
    value = data.Value.Value if data.Value else None
    if not isinstance(value, int | float):
        held = "nothing" if value is None else f"a {type(value).__name__}"
        return Reading.bad(now, f"The DCS node holds {held}, not a number")
    if not abs(value) <= LARGEST_VALUE:
        return Reading.bad(now, "The DCS value is not a finite number")
    if status.is_uncertain():
        return Reading(float(value), now, Quality.UNCERTAIN, f"The DCS reports {name}")
    return Reading(float(value), now)


def _resolve(node: ua.NodeId, namespaces: list[str]) -> ua.NodeId:
    """A namespace named by its URI may have another index each time the server starts."""
    uri = getattr(node, "NamespaceUri", None)
    if not uri:
        return node
    # For an unknown URI, an index that is not in use makes the server say BadNodeIdUnknown.
    index = namespaces.index(uri) if uri in namespaces else len(namespaces)
    return ua.NodeId(node.Identifier, ua.Int16(index))


class _LinkError(Exception):
    """Why a server cannot be used, in words that follow its name."""


@asynccontextmanager
async def _session(server: _Server) -> AsyncIterator[DcsClient]:
    """A client with an active session. Checking the link is left to the caller."""
    client = DcsClient(server.config.url, timeout=REQUEST_SECONDS)
    client.name = client.description = "Gradecast"
    client.product_uri = client.application_uri = NAMESPACE
    client.session_timeout = 60_000  # A DCS has few sessions, and ours may end without a word.
    try:
        await _secure(client, server)
        if server.config.user:
            client.set_user(server.config.user)
            client.set_password(server.password or "")
        await client.connect()
        yield client
    finally:
        try:
            with suppress(Exception):
                async with asyncio.timeout(1):  # A dead server never answers the goodbye.
                    await client.disconnect()
        finally:
            client.disconnect_socket()


async def _require_still_trusted(client: DcsClient, server: _Server) -> None:
    if client.security_policy.Mode != _Mode.None_:
        await _require_trust(server, x509_from_der(client.security_policy.peer_certificate))


async def _require_trust(server: _Server, certificate: x509.Certificate) -> None:
    if not await asyncio.to_thread(TrustStore(server.data_dir, "servers").admits, certificate):
        raise _LinkError(
            f"its certificate, {common_name(certificate)}, is not trusted: "
            f"run `gradecast servers trust {thumbprint(certificate)}`"
        )


async def _secure(client: DcsClient, server: _Server) -> None:
    policy, endpoint = _choose_endpoint(
        await client.connect_and_get_server_endpoints(), server.config
    )
    if policy is policies.SecurityPolicyNone:
        return
    theirs = x509_from_der(endpoint.ServerCertificate)
    if theirs is None:
        raise _LinkError("it shows no certificate")
    await _require_trust(server, theirs)
    if not is_in_date(theirs):
        raise _LinkError("its certificate has expired or is not valid yet")
    own = await asyncio.to_thread(own_certificate, server.data_dir)
    client.application_uri = own.application_uri
    client.use_policy(policy(theirs, own.certificate, own.key, endpoint.SecurityMode))


def _choose_endpoint(
    endpoints: list[ua.EndpointDescription], config: DcsServerConfig
) -> tuple[Any, ua.EndpointDescription]:
    """Never less security than the plant file says: the endpoint list is open to forgery."""
    offers = {
        security: (policy, endpoint)
        for security, mode in _MODES.items()
        for policy in reversed(_BEST_FIRST)
        for endpoint in endpoints
        if (endpoint.SecurityMode, endpoint.SecurityPolicyUri) == (mode, policy.URI)
        and (mode == _Mode.None_) == (policy is policies.SecurityPolicyNone)
    }
    is_local = is_loopback(urlsplit(config.url).hostname or "")
    wanted = config.security or ("none" if is_local and "none" in offers else "encrypted")
    if wanted in offers:
        return offers[wanted]
    if not offers:
        raise _LinkError("it offers only retired security policies: turn on Basic256Sha256")
    choices = " or ".join(f'"{security}"' for security in offers)
    raise _LinkError(
        f'it has no endpoint for security = "{wanted}". '
        f"Turn one on, or set security = {choices} in its [servers] entry"
    )


def _explain(error: Exception) -> str:
    if isinstance(error, _LOGIN_REFUSED):
        return f"it refuses the login ({type(error).__name__}): check user and password_env"
    if isinstance(error, _CERTIFICATE_REFUSED):
        return (
            f"it does not trust our certificate ({type(error).__name__}): "
            "give it the file from `gradecast certificate export`"
        )
    if isinstance(error, uaerrors.UaStatusCodeError):
        return f"it answers {type(error).__name__}"
    if isinstance(error, TimeoutError) or isinstance(error.__cause__, TimeoutError):
        return "it does not answer"
    if isinstance(error, ConnectionRefusedError):
        return "it refuses the connection"
    if isinstance(error, socket.gaierror):
        return "its host name is unknown"
    if isinstance(error, ConnectionError):
        return "the connection was lost"
    return str(error) or type(error).__name__
