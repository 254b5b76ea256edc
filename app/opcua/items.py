"""Monitored items: which changes a subscriber is told of.

asyncua's own items hide a change of status behind a deadband, and copy and encode every value
once for each subscriber. Here a value is encoded once, and only if somebody watches it.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.ua.ua_binary import Primitives, struct_to_binary
from asyncua.ua.uaerrors import UaStatusCodeError
from asyncua.ua.uaprotocol_auto import DataChangeFilter

from app.core.tags import Tag

LONGEST_QUEUE = 100

_Codes = ua.StatusCodes


class Sample(NamedTuple):
    status: int
    value: Any
    time: Any
    encoded: bytes

    @classmethod
    def of(cls, data: ua.DataValue) -> "Sample":
        status = data.StatusCode.value if data.StatusCode else 0
        value = data.Value.Value if data.Value else None
        return cls(status, value, data.SourceTimestamp, struct_to_binary(data))


class Source:
    """One attribute of one node, and the items of all clients that watch it."""

    __slots__ = ("items", "key", "read", "tag")

    def __init__(self, key: Hashable, read: Callable[[], ua.DataValue], tag: Tag | None) -> None:
        self.key = key
        self.read = read
        self.tag = tag
        self.items: set[Item] = set()

    def announce(self) -> None:
        sample = Sample.of(self.read())
        for item in self.items:
            item.offer(sample)


class Outbox(dict[int, Any]):
    """The encoded changes that wait for a subscription's next publish, by item."""

    def __init__(self) -> None:
        self.filled = asyncio.Event()


class Item:
    """One client's interest in one attribute. Changes wait in `outbox` for the next publish."""

    __slots__ = (
        "deadband",
        "handle",
        "id",
        "is_reporting",
        "last",
        "outbox",
        "queue_size",
        "source",
        "trigger",
    )

    def __init__(self, item_id: int, source: Source, outbox: Outbox) -> None:
        self.id = item_id
        self.source = source
        self.outbox = outbox
        self.is_reporting = False
        self.last: Sample | None = None

    def configure(self, wanted: ua.MonitoringParameters) -> None:
        self.trigger, self.deadband = _parse_filter(wanted.Filter, self.source.tag)
        self.handle: bytes = Primitives.UInt32.pack(wanted.ClientHandle)
        self.queue_size = min(max(int(wanted.QueueSize), 1), LONGEST_QUEUE)

    def offer(self, sample: Sample) -> None:
        if not self.is_reporting or not self._is_news(sample):
            return
        self.last = sample
        change = self.handle + sample.encoded
        waiting = self.outbox.get(self.id)
        self.outbox[self.id] = (*waiting, change)[-self.queue_size :] if waiting else (change,)
        self.outbox.filled.set()

    def _is_news(self, sample: Sample) -> bool:
        """Judged against the last sample reported, so that a slow drift adds up."""
        last = self.last
        if last is None or sample.status != last.status:
            return True
        if self.trigger == ua.DataChangeTrigger.Status:
            return False
        if self.deadband and sample.value is not None and last.value is not None:
            return bool(abs(sample.value - last.value) > self.deadband)
        if self.trigger == ua.DataChangeTrigger.StatusValueTimestamp and sample.time != last.time:
            return True
        return bool(sample.value != last.value)


def _parse_filter(wanted: Any, tag: Tag | None) -> tuple[ua.DataChangeTrigger, float]:
    """The trigger, and the deadband in the tag's own unit."""
    if wanted is None or (isinstance(wanted, ua.ExtensionObject) and wanted.TypeId.is_null()):
        return ua.DataChangeTrigger.StatusValue, 0.0
    if not isinstance(wanted, DataChangeFilter):
        raise UaStatusCodeError(_Codes.BadMonitoredItemFilterUnsupported)
    size = float(wanted.DeadbandValue)
    # A DCS puts one filter on a whole group, so a deadband that cannot apply reports every change.
    if wanted.DeadbandType == ua.DeadbandType.None_ or tag is None or tag.data_type == "bool":
        return wanted.Trigger, 0.0
    if wanted.DeadbandType == ua.DeadbandType.Absolute and size >= 0:
        deadband = size
    elif wanted.DeadbandType == ua.DeadbandType.Percent and 0 <= size <= 100:
        deadband = size / 100 * (tag.range[1] - tag.range[0]) if tag.range else 0.0
    else:
        raise UaStatusCodeError(_Codes.BadDeadbandFilterInvalid)
    # Whole-number tags are qualities and heartbeats, whose every step matters.
    return wanted.Trigger, deadband if tag.data_type == "float" else 0.0
