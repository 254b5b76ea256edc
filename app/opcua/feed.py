"""The way from the tag table to clients: values for reads, and changes for monitored items."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

from asyncua import ua
from asyncua.server.address_space import AddressSpace
from asyncua.ua.uaerrors import UaStatusCodeError

from app.core.tags import NAMESPACE_INDEX, Reading, Tag, TagTable
from app.opcua.items import Item, Source
from app.opcua.nodes import REASON, tag_value


class Feed:
    def __init__(self, space: AddressSpace, tags: TagTable, most_items: int) -> None:
        self._space = space
        self._tags = tags
        self._room = most_items
        self._sources: dict[Hashable, Source] = {}
        tags.listen(self._on_readings)

    def tag_of(self, target: ua.ReadValueId) -> Tag | None:
        """The tag whose value `target` is, if any."""
        key = _key(target)
        return self._tags[key] if isinstance(key, str) and key in self._tags else None

    def value_of(self, tag: Tag) -> ua.DataValue:
        return tag_value(tag, self._tags.read(tag.name))

    def source_of(self, target: ua.ReadValueId) -> Source:
        key = _key(target)
        if key in self._sources:
            return self._sources[key]
        if tag := self.tag_of(target):
            return Source(key, partial(self.value_of, tag), tag)
        attribute: Any = target.AttributeId
        if target.NodeId not in self._space:
            raise UaStatusCodeError(ua.StatusCodes.BadNodeIdUnknown)
        if attribute not in self._space[target.NodeId].attributes:
            raise UaStatusCodeError(ua.StatusCodes.BadAttributeIdInvalid)
        if attribute == ua.AttributeIds.EventNotifier:
            raise UaStatusCodeError(ua.StatusCodes.BadNotReadable)
        return Source(
            key, partial(self._space.read_attribute_value, target.NodeId, attribute), None
        )

    def add(self, item: Item) -> None:
        if not self._room:
            raise UaStatusCodeError(ua.StatusCodes.BadTooManyMonitoredItems)
        self._room -= 1
        self._sources[item.source.key] = item.source
        item.source.items.add(item)

    def remove(self, item: Item) -> None:
        self._room += 1
        item.source.items.remove(item)
        if not item.source.items:
            del self._sources[item.source.key]

    def announce_clock(self) -> None:
        """The server's status and time are the only other nodes that change."""
        for number in (
            ua.ObjectIds.Server_ServerStatus,
            ua.ObjectIds.Server_ServerStatus_CurrentTime,
        ):
            if source := self._sources.get((0, number, ua.AttributeIds.Value)):
                source.announce()

    def _on_readings(self, readings: Mapping[str, Reading]) -> None:
        if self._sources:
            for name in readings:
                if source := self._sources.get(name):
                    source.announce()
                if source := self._sources.get(name + REASON):
                    source.announce()


def _key(target: ua.ReadValueId) -> Hashable:
    """For the value of one of our nodes, its name alone."""
    node = target.NodeId
    is_ours = node.NamespaceIndex == NAMESPACE_INDEX and isinstance(node.Identifier, str)
    if is_ours and target.AttributeId == ua.AttributeIds.Value:
        return str(node.Identifier)
    return node.NamespaceIndex, node.Identifier, target.AttributeId
