"""One session's subscription to a DCS, and what its values mean as readings."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from asyncua import ua
from asyncua.client.client import Client

from app.core.tags import LARGEST_VALUE, Reading
from app.opcua.dial import LinkError
from common.quality import Quality

TICK_SECONDS = 1.0
SILENT_SECONDS = 6.0
MISSING_NODE_RETRY_SECONDS = 10.0
ITEMS_PER_CALL = 100

Deliver = Callable[[str, Reading], None]


class Watch:
    """Delivers values only while both the server and the subscription are seen to live."""

    def __init__(self, client: Client, nodes: dict[str, ua.NodeId], deliver: Deliver) -> None:
        self._client = client
        self._nodes = nodes
        self._deliver = deliver
        self._names = list(nodes)
        self._latest: dict[str, Reading] = {}
        self._missing = list(range(len(nodes)))
        self._heard_at = self._asked_at = time.monotonic()
        self._next_message = 1
        self._lost_a_message = False
        self._ended = ""

    async def start(self) -> None:
        await self._require_running()
        wanted: Any = ua.CreateSubscriptionParameters()
        wanted.RequestedPublishingInterval = 1000 * TICK_SECONDS / 2
        wanted.RequestedMaxKeepAliveCount = 2
        wanted.RequestedLifetimeCount = 120
        wanted.PublishingEnabled = True
        self._terms = await self._client.uaclient.create_subscription(wanted, self._on_publish)
        await self._monitor_missing()

    def stop(self) -> None:
        self._ended = self._ended or "the session is closed"

    async def tick(self) -> None:
        """Wait a moment, then vouch for the values again, or raise."""
        await asyncio.sleep(TICK_SECONDS)
        await self._require_running()
        if self._ended:
            raise LinkError(self._ended)
        terms, now = self._terms, time.monotonic()
        keep_alive = terms.RevisedPublishingInterval * terms.RevisedMaxKeepAliveCount / 1000
        if now - self._heard_at > max(SILENT_SECONDS, 1.5 * keep_alive):
            raise LinkError("its subscription has gone silent")
        if self._lost_a_message:
            await self._read_again()
        for name, last in self._latest.items():
            self._deliver(name, Reading(last.value, time.time(), last.quality, last.reason))
        if self._missing and now - self._asked_at > MISSING_NODE_RETRY_SECONDS:
            await self._monitor_missing()

    async def _require_running(self) -> None:
        state = await self._client.nodes.server_state.read_value()
        if state != ua.ServerState.Running:
            raise LinkError(f"its state is {ua.ServerState(state).name}")

    async def _read_again(self) -> None:
        self._lost_a_message = False
        for handles, nodes in await self._in_batches(range(len(self._names))):
            values = await self._client.uaclient.read_attributes(nodes, ua.AttributeIds.Value)
            for handle, data in zip(handles, values, strict=True):
                if handle not in self._missing:
                    self._take(handle, data)

    async def _in_batches(
        self, handles: Sequence[int]
    ) -> list[tuple[Sequence[int], list[ua.NodeId]]]:
        namespaces = await self._client.get_namespace_array()
        nodes = [resolve(self._nodes[self._names[handle]], namespaces) for handle in handles]
        cuts = [
            slice(start, start + ITEMS_PER_CALL) for start in range(0, len(nodes), ITEMS_PER_CALL)
        ]
        return [(handles[cut], nodes[cut]) for cut in cuts]

    async def _monitor_missing(self) -> None:
        """A node may appear later, when its controller is loaded."""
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
        self._latest[name] = reading_of(data)
        self._deliver(name, self._latest[name])


def _item(handle: int, node: ua.NodeId) -> ua.MonitoredItemCreateRequest:
    sampling = ua.MonitoringParameters(
        ClientHandle=ua.IntegerId(handle),
        SamplingInterval=ua.Duration(1000 * TICK_SECONDS / 2),
        QueueSize=ua.Counter(1),
    )
    target = ua.ReadValueId(node, ua.IntegerId(ua.AttributeIds.Value))
    return ua.MonitoredItemCreateRequest(target, ua.MonitoringMode.Reporting, sampling)


def reading_of(data: ua.DataValue) -> Reading:
    now, status = time.time(), data.StatusCode or ua.StatusCode()
    # The low half of a status holds limit and overflow flags.
    name = ua.StatusCode(ua.UInt32(status.value & 0xFFFF0000)).name
    if name == "BadNodeIdUnknown":
        return Reading.bad(now, f"The DCS has no such node ({name})")
    if status.value >> 31:
        return Reading.bad(now, f"The DCS reports {name}")
    value = data.Value.Value if data.Value else None
    if not isinstance(value, int | float):
        held = "nothing" if value is None else f"a {type(value).__name__}"
        return Reading.bad(now, f"The DCS node holds {held}, not a number")
    if not abs(value) <= LARGEST_VALUE:
        return Reading.bad(now, "The DCS value is not a finite number")
    if status.value >> 30:
        return Reading(float(value), now, Quality.UNCERTAIN, f"The DCS reports {name}")
    return Reading(float(value), now)


def resolve(node: ua.NodeId, namespaces: list[str]) -> ua.NodeId:
    """A namespace named by its URI may have another index each time the server starts."""
    uri = getattr(node, "NamespaceUri", None)
    if not uri:
        return node
    index = namespaces.index(uri) if uri in namespaces else len(namespaces)
    return ua.NodeId(node.Identifier, ua.Int16(index))
