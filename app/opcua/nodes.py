"""Tags as OPC UA nodes. A node is built when a client asks for it, and holds no value."""

import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from typing import Any

from asyncua import ua
from asyncua.server.address_space import AddressSpace, AttributeValue, NodeData

from app.core.tags import NAMESPACE_INDEX, WAITING, Reading, Tag, TagTable
from common.quality import Quality

REASON = "/Reason"

_Attribute = ua.AttributeIds
_Id = ua.ObjectIds
_Type = ua.VariantType

# DeltaV reads no Double, Int64 or DateTime.
_TYPES = {"float": _Type.Float, "int": _Type.Int32, "bool": _Type.Boolean}
_STATUS = {
    Quality.GOOD: ua.StatusCode(ua.UInt32(ua.StatusCodes.Good)),
    Quality.UNCERTAIN: ua.StatusCode(ua.UInt32(ua.StatusCodes.Uncertain)),
    Quality.BAD: ua.StatusCode(ua.UInt32(ua.StatusCodes.Bad)),
}
_NOT_YET = ua.StatusCode(ua.UInt32(ua.StatusCodes.BadWaitingForInitialData))
_LAST_SECOND = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_UNECE_CODES = {
    "%": "P1",
    "°": "DD",
    "deg": "DD",
    "mm": "MMT",
    "mm/s": "C16",
    "s": "SEC",
    "1/s": "C97",
    "t/h": "E18",
    "m3/h": "MQH",
    "ppm": "59",
}


def tag_value(tag: Tag, reading: Reading) -> ua.DataValue:
    value = reading.value
    if value is None:
        variant = ua.Variant()
    elif tag.data_type == "int":
        variant = ua.Variant(min(max(round(value), -(2**31)), 2**31 - 1), _Type.Int32)
    else:
        number = bool(value) if tag.data_type == "bool" else float(value)
        variant = ua.Variant(number, _TYPES[tag.data_type])
    return _stamped(variant, _NOT_YET if reading == WAITING else _STATUS[reading.quality], reading)


def reason_value(reading: Reading) -> ua.DataValue:
    reason = reading.reason.encode(errors="replace").decode()
    return _stamped(ua.Variant(reason, _Type.String), _STATUS[Quality.GOOD], reading)


def _stamped(variant: ua.Variant, status: ua.StatusCode, reading: Reading) -> ua.DataValue:
    # This runs inside the tag table's write, which no absurd time may break.
    seconds = min(max(0.0, reading.time or time.time()), _LAST_SECOND)
    source: Any = datetime.fromtimestamp(seconds, UTC)
    server: Any = datetime.now(UTC)
    return ua.DataValue(variant, status, source, server)


class TagNodes(dict[ua.NodeId, NodeData]):
    """asyncua's table of nodes, with ours added on demand.

    `TAG` is a variable, `TAG/NAME` one of its properties and `GROUP/` a folder; no tag has a slash.
    """

    def __init__(self, space: AddressSpace, tags: TagTable) -> None:
        super().__init__(space._nodes)
        self._tags = tags
        # Kept only briefly: thousands of nodes would lengthen every garbage collection.
        self._built = lru_cache(maxsize=256)(self._build)
        self._groups: dict[str, list[Tag]] = defaultdict(list)
        for tag in tags:
            self._groups[tag.group].append(tag)
        objects = self[_standard(_Id.ObjectsFolder)]
        for group, members in self._groups.items():
            link = _link_to_folder(group) if self._has_folder(group) else _link_to_tag(members[0])
            objects._append_reference(link)

    def __missing__(self, node: ua.NodeId) -> NodeData:
        if node.NamespaceIndex != NAMESPACE_INDEX or not isinstance(node.Identifier, str):
            raise KeyError(node)
        return self._built(node.Identifier)

    def _build(self, identifier: str) -> NodeData:
        name, slash, part = identifier.partition("/")
        if slash and not part and self._has_folder(name):
            return self._folder(name)
        tag = self._tags[name]
        return self._property(tag, part) if slash else self._variable(tag)

    def get(self, node: ua.NodeId, default: Any = None, /) -> Any:
        try:
            return self[node]
        except KeyError:
            return default

    def __contains__(self, node: object) -> bool:
        return isinstance(node, ua.NodeId) and self.get(node) is not None

    def _has_folder(self, group: str) -> bool:
        return any(tag.name != group for tag in self._groups.get(group, ()))

    def _folder(self, group: str) -> NodeData:
        node = _node(_link_to_folder(group), self._link_to_standard(_Id.ObjectsFolder), "")
        node.attributes[_Attribute.EventNotifier] = _constant(0, _Type.Byte)
        node.references += map(_link_to_tag, self._groups[group])
        return self._typed(node, _Id.FolderType)

    def _variable(self, tag: Tag) -> NodeData:
        parent = self._link_to_standard(_Id.ObjectsFolder)
        if self._has_folder(tag.group):
            parent = _link_to_folder(tag.group)
        node = _node(_link_to_tag(tag), parent, tag.description)
        _give_value(
            node, _TYPES[tag.data_type].value, lambda: tag_value(tag, self._tags.read(tag.name))
        )
        node.references += [_link_to_property(tag, name) for name in self._properties(tag)]
        return self._typed(node, _variable_type(tag))

    def _property(self, tag: Tag, name: str) -> NodeData:
        data_type, read = self._properties(tag)[name]
        node = _node(_link_to_property(tag, name), _link_to_tag(tag), "")
        _give_value(node, data_type, read)
        return self._typed(node, _Id.PropertyType)

    def _properties(self, tag: Tag) -> dict[str, tuple[int, Callable[[], ua.DataValue]]]:
        properties: dict[str, tuple[int, Callable[[], ua.DataValue]]] = {
            "Reason": (_Id.String, lambda: reason_value(self._tags.read(tag.name)))
        }
        if tag.data_type != "bool":
            properties["EngineeringUnits"] = (_Id.EUInformation, partial(_units, tag.unit))
            if tag.range:
                properties["EURange"] = (_Id.Range, partial(_range, *tag.range))
        return properties

    def _typed(self, node: NodeData, definition: int) -> NodeData:
        node.references.append(self._link_to_standard(definition, _Id.HasTypeDefinition))
        return node

    def _link_to_standard(self, target: int, kind: int = _Id.Organizes) -> ua.ReferenceDescription:
        attributes: dict[int, Any] = dict(self[_standard(target)].attributes.items())
        return _link(
            kind,
            _standard(target),
            attributes[_Attribute.BrowseName].value.Value.Value,
            attributes[_Attribute.NodeClass].value.Value.Value,
            _Id.FolderType if target == _Id.ObjectsFolder else _Id.Null,
        )


def _variable_type(tag: Tag) -> int:
    if tag.data_type == "bool":
        return _Id.DataItemType
    # An AnalogItem must have a range, and a DCS would scale by one that we made up.
    return _Id.AnalogItemType if tag.range else _Id.AnalogUnitType


def _range(low: Any, high: Any) -> ua.DataValue:
    return ua.DataValue(ua.Variant(ua.Range(low, high)))


def _units(unit: str) -> ua.DataValue:
    code = _UNECE_CODES.get(unit)
    units = ua.EUInformation(
        NamespaceUri=ua.String("http://www.opcfoundation.org/UA/units/un/cefact"),
        UnitId=ua.Int32(int.from_bytes(code.encode(), "big") if code else -1),
        DisplayName=ua.LocalizedText(unit),
        Description=ua.LocalizedText(unit),
    )
    return ua.DataValue(ua.Variant(units))


@cache
def _standard(number: int) -> ua.NodeId:
    return ua.NodeId(ua.Int32(number))


def _ours(identifier: str) -> ua.NodeId:
    return ua.NodeId(ua.String(identifier), ua.Int16(NAMESPACE_INDEX))


def _link(
    kind: int, target: Any, name: ua.QualifiedName, node_class: ua.NodeClass, definition: int
) -> ua.ReferenceDescription:
    type_definition: Any = _standard(definition)
    return ua.ReferenceDescription(
        ReferenceTypeId=_standard(kind),
        NodeId=target,
        BrowseName=name,
        DisplayName=ua.LocalizedText(name.Name),
        NodeClass=node_class,
        TypeDefinition=type_definition,
    )


def _link_to_folder(group: str) -> ua.ReferenceDescription:
    name = ua.QualifiedName(group, NAMESPACE_INDEX)
    return _link(_Id.Organizes, _ours(f"{group}/"), name, ua.NodeClass.Object, _Id.FolderType)


def _link_to_tag(tag: Tag) -> ua.ReferenceDescription:
    name = ua.QualifiedName(tag.name, NAMESPACE_INDEX)
    return _link(_Id.Organizes, _ours(tag.name), name, ua.NodeClass.Variable, _variable_type(tag))


def _link_to_property(tag: Tag, part: str) -> ua.ReferenceDescription:
    name = ua.QualifiedName(part, NAMESPACE_INDEX if part == "Reason" else 0)
    target = _ours(f"{tag.name}/{part}")
    return _link(_Id.HasProperty, target, name, ua.NodeClass.Variable, _Id.PropertyType)


def _attribute(value: object, variant_type: ua.VariantType) -> AttributeValue:
    return AttributeValue(ua.DataValue(ua.Variant(value, variant_type)))


# Most attributes are the same on thousands of nodes, and none is ever written.
_constant = cache(_attribute)


def _node(
    link: ua.ReferenceDescription, parent: ua.ReferenceDescription, description: str
) -> NodeData:
    """The node that `link` leads to, with the way back to its parent."""
    node = NodeData(link.NodeId)
    node.attributes = {
        _Attribute.NodeId: _attribute(link.NodeId, _Type.NodeId),
        _Attribute.BrowseName: _attribute(link.BrowseName, _Type.QualifiedName),
        _Attribute.DisplayName: _attribute(link.DisplayName, _Type.LocalizedText),
        _Attribute.Description: _description(description),
        _Attribute.NodeClass: _constant(link.NodeClass, _Type.Int32),
        _Attribute.WriteMask: _constant(0, _Type.UInt32),
        _Attribute.UserWriteMask: _constant(0, _Type.UInt32),
    }
    parent.ReferenceTypeId, parent.IsForward = link.ReferenceTypeId, False
    node.references = [parent]
    return node


@cache
def _description(text: str) -> AttributeValue:
    return _attribute(ua.LocalizedText(text), _Type.LocalizedText)


@cache
def _variable_attributes(data_type: int) -> dict[ua.AttributeIds, AttributeValue]:
    read_only = _constant(ua.AccessLevel.CurrentRead.mask, _Type.Byte)
    return {
        _Attribute.DataType: _attribute(_standard(data_type), _Type.NodeId),
        _Attribute.ValueRank: _attribute(ua.ValueRank.Scalar, _Type.Int32),
        _Attribute.ArrayDimensions: _attribute([], _Type.UInt32),
        _Attribute.AccessLevel: read_only,
        _Attribute.UserAccessLevel: read_only,
        _Attribute.MinimumSamplingInterval: _attribute(0.0, _Type.Double),
        _Attribute.Historizing: _attribute(False, _Type.Boolean),
    }


def _give_value(node: NodeData, data_type: int, read: Callable[[], ua.DataValue]) -> None:
    value = AttributeValue(ua.DataValue())
    value.value_callback = lambda _node, _attribute: read()
    node.attributes |= {**_variable_attributes(data_type), _Attribute.Value: value}
