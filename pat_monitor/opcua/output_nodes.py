"""What a control system's node can take: its data type, a status code, a timestamp."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from pat_monitor.acquisition.samples import BAD, CODE
from pat_monitor.errors import InputError
from pat_monitor.opcua.nodes import node_id, node_problem
from pat_monitor.opcua.session import Session

WITHOUT_STATUS = "set write.status_codes = false, and have the control system watch a valid_node"
# Bits of the AccessLevel and UserAccessLevel attributes (OPC UA Part 3, AccessLevelType).
CURRENT_WRITE, STATUS_WRITE = 1 << 1, 1 << 5
_UNREADABLE = (StatusCodes.BadNotReadable, StatusCodes.BadUserAccessDenied)
_Type = ua.VariantType
_QUALITY = {"good": 0, "uncertain": StatusCodes.Uncertain, "bad": StatusCodes.Bad}
_INTEGERS = {
    _Type(kind): np.iinfo(name)
    for kind, name in enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=2)
}
_ABSTRACT = {24: _Type.Double, 26: _Type.Double, 27: _Type.Int32, 28: _Type.UInt32, 29: _Type.Int32}


@dataclass(frozen=True, kw_only=True)
class OutputNode:
    """A node that write-back writes to, with what its server lets it take."""

    node: ua.NodeId
    kind: ua.VariantType
    access: int  # what both the node and our login allow
    takes_timestamp: bool = True

    def request(self, value: Any, quality: str | None, time_us: int) -> ua.WriteValue:
        """The write of a value that is in the node's type. With no `quality`, it is the bare value."""
        data: Any = ua.DataValue(ua.Variant(value, self.kind), None)
        if quality and quality != "good":  # a value without a status is Good
            data.StatusCode = ua.StatusCode(ua.UInt32(_QUALITY[quality]))
        if quality and self.takes_timestamp:
            data.SourceTimestamp = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time_us)
        return ua.WriteValue(self.node, ua.IntegerId(AttributeIds.Value), Value=data)


async def find_output(session: Session, text: str) -> OutputNode:
    """Read what the server declares of a node. Nothing is written."""
    node = node_id(text, session.namespaces)
    kind, access = await _writable_type(session, node), 0xFF
    for attribute in (AttributeIds.AccessLevel, AttributeIds.UserAccessLevel):
        (level,) = await session.read([node], attribute)
        access &= level.value if isinstance(level.value, int) else 0xFF
    return OutputNode(node=node, kind=kind, access=access)


async def standing_number(session: Session, target: OutputNode, last_written: Any = None) -> Any:
    """The number to send with a Bad status, which can't be written alone. Servers may hide a Bad value."""
    (there,) = await session.read([target.node])
    if isinstance(there.value, int | float | str):
        return there.value
    if last_written is not None:
        return last_written
    return math.nan if target.kind in (_Type.Float, _Type.Double) else converted(0, target.kind)


async def mark_bad(session: Session, target: OutputNode, number: Any, time_us: int) -> OutputNode:
    """Write a Bad status and read it back. Returns the node, with whether it takes a timestamp.

    The access bits can't settle this: asyncua and node-opcua take a status without the StatusWrite bit,
    and a gateway may accept a write and pass on only the number.
    """
    for attempt in (target, replace(target, takes_timestamp=False)):
        answer = await session.call("Write", NodesToWrite=[attempt.request(number, "bad", time_us)])
        code = answer.Results[0].value if answer.Results else StatusCodes.BadUnexpectedError
        if not code & BAD:
            break
    else:
        if not target.access & CURRENT_WRITE or (
            target.access & STATUS_WRITE and code & CODE != StatusCodes.BadWriteNotSupported
        ):
            raise InputError(node_problem(code))
        raise InputError(
            f"it can't be marked Bad ({node_problem(code)}), so no number is written; "
            f"give it the StatusWrite bit on the server, or {WITHOUT_STATUS}"
        )
    (found,) = await session.read([target.node])
    if not (target.access & STATUS_WRITE if found.code & CODE in _UNREADABLE else found.code & BAD):
        raise InputError(
            f"the server accepts a Bad status but doesn't show it, so no number is written; {WITHOUT_STATUS}"
        )
    return attempt


async def _writable_type(session: Session, node: ua.NodeId) -> ua.VariantType:
    """The built-in type in which a node takes a number."""
    (declared,) = await session.read([node], AttributeIds.DataType)
    if declared.code & BAD:
        raise InputError(node_problem(declared.code))
    kind = declared.value
    for _ in range(10):
        if not isinstance(kind, ua.NodeId):
            break
        if kind.NamespaceIndex == 0 and isinstance(kind.Identifier, int) and kind.Identifier <= 29:
            if 1 <= kind.Identifier <= 12:
                return _Type(kind.Identifier)
            if kind.Identifier in _ABSTRACT:
                return _ABSTRACT[kind.Identifier]
            break
        upwards = ua.BrowseDescription(
            kind, ua.BrowseDirection.Inverse, ua.NodeId(ua.Int32(ObjectIds.HasSubtype))
        )
        results = (await session.call("Browse", NodesToBrowse=[upwards])).Results
        kind = next((reference.NodeId for result in results for reference in result.References), None)
    raise InputError("the node's data type can't hold a number")


def converted(value: float, kind: ua.VariantType) -> Any:
    """A value in a node's type. A count, such as the heartbeat, wraps; a measured value must fit.

    >>> converted(2.6, _Type.Int16), converted(65_537, _Type.UInt16), converted(3, _Type.Boolean)
    (3, 1, True)
    """
    measured = isinstance(value, float)
    if kind == _Type.String:
        return str(value)
    if kind == _Type.Boolean and not measured:
        return bool(value % 2)
    if (limits := _INTEGERS.get(kind)) and math.isfinite(value):
        if not measured:
            return int(value) % (limits.max + 1)
        if limits.min <= round(value) <= limits.max:
            return round(value)
    elif kind != _Type.Boolean and abs(value) <= float(np.finfo("f4" if kind == _Type.Float else "f8").max):
        return float(value)
    raise InputError(f"the value doesn't fit the node's data type, {kind.name}")
