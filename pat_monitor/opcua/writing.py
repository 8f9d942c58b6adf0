"""Write-back: the newest value for each node, in the node's own data type."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaStatusCodeError

from pat_monitor.clock import steady_s
from pat_monitor.config.streams import Stream
from pat_monitor.core.acquisition.samples import BAD, CODE
from pat_monitor.core.events import Output, Trouble
from pat_monitor.errors import InputError
from pat_monitor.opcua.channel import explain
from pat_monitor.opcua.nodes import node_id, node_problem
from pat_monitor.opcua.session import Session, batches

STALE_S = 3.0
_Type = ua.VariantType
_QUALITY = {"good": 0, "uncertain": StatusCodes.Uncertain, "bad": StatusCodes.Bad}
_INTEGERS = {
    _Type(kind): np.iinfo(name)
    for kind, name in enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=2)
}
_ABSTRACT = {24: _Type.Double, 26: _Type.Double, 27: _Type.Int32, 28: _Type.UInt32, 29: _Type.Int32}


def outputs_of(server: str, streams: Mapping[str, Stream]) -> dict[str, Stream]:
    return {name: stream for name, stream in streams.items() if stream.write_server == server}


async def writable_type(session: Session, node: ua.NodeId) -> ua.VariantType:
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


class Writer:
    def __init__(self, session: Session, counters: Counter[str], report: Callable[[Trouble], None]) -> None:
        self._session, self._counters, self._report = session, counters, report
        self._pending: dict[str, tuple[Output, float]] = {}
        self._wake = asyncio.Event()
        self._targets: dict[str, tuple[ua.NodeId, ua.VariantType]] = {}
        self._unstamped: set[str] = set()  # nodes that refuse a timestamp
        self._problems: dict[str, dict[str, str]] = {}  # by stream and node
        self._vouches_for: dict[str, str | None] = {}  # a validity node's value node

    def configure(self, streams: Mapping[str, Stream]) -> None:
        settings = [one for stream in streams.values() for one in stream.properties.values()]
        self._vouches_for = {one.valid_node: one.write_node for one in settings if one.valid_node}
        nodes = {node for one in settings for node in (one.valid_node, one.write_node)}
        nodes |= {
            node for one in streams.values() for node in (one.write.health_node, one.write.heartbeat_node)
        }
        for stream, problems in self._problems.items():
            self._problems[stream] = {node: text for node, text in problems.items() if node in nodes}
            self._tell(stream)
        self._pending.clear()

    def offer(self, outputs: Sequence[Output]) -> None:
        now_s = steady_s()
        for output in outputs:
            self._pending[output.node] = output, now_s
        if self._pending:
            self._wake.set()

    async def run(self) -> None:
        """Write for as long as one connection lasts."""
        self._pending.clear()
        self._targets.clear()
        while True:
            await self._wake.wait()
            self._wake.clear()
            offered, self._pending = self._pending.values(), {}
            outputs = [output for output, at_s in offered if steady_s() - at_s < STALE_S]
            # "Not valid" goes before its value; "valid" goes after it, and only if that was written.
            flags = [output for output in outputs if output.node in self._vouches_for]
            await self._write([(flag, flag.value) for flag in flags if not flag.value])
            await self._write(
                [(output, output.value) for output in outputs if output.node not in self._vouches_for]
            )
            await self._write(
                [
                    (flag, self._vouches_for.get(flag.node) not in self._problems.get(flag.stream, ()))
                    for flag in flags
                    if flag.value
                ]
            )
            for stream in {output.stream for output in outputs}:
                self._tell(stream)

    async def _write(self, values: list[tuple[Output, float | None]]) -> None:
        for some in batches(values):
            try:
                if again := await self._send(some):
                    await self._send(again)
            except UaStatusCodeError as error:
                for output, _ in some:
                    self._note(output, explain(error))

    async def _send(self, values: Sequence[tuple[Output, float | None]]) -> list[tuple[Output, float | None]]:
        """Return what is worth sending again without its timestamp."""
        sent, writes = [], []
        for output, value in values:
            try:
                write, problem = await self._prepare(output, value)
            except InputError as error:
                write, problem = None, str(error)
            if write:
                sent.append((output, value, problem))
                writes.append(write)
            elif problem:
                self._note(output, problem)
        results = (await self._session.call("Write", NodesToWrite=writes)).Results if writes else []
        again = []
        for (output, value, problem), result in zip(sent, results, strict=False):
            if result.value & CODE == StatusCodes.BadWriteNotSupported and output.quality:
                if output.node not in self._unstamped:
                    self._unstamped.add(output.node)
                    again.append((output, value))
                    continue
                problem = (
                    "the server refuses status codes; set write.status_codes = false, and use a valid_node"
                )
            elif result.value & BAD:
                problem = node_problem(result.value)
                self._targets.pop(output.node, None)
            self._note(output, problem)
        return again

    async def _prepare(self, output: Output, value: Any) -> tuple[ua.WriteValue | None, str | None]:
        if output.node not in self._targets:
            node = node_id(output.node, self._session.namespaces)
            self._targets[output.node] = node, await writable_type(self._session, node)
        node, kind = self._targets[output.node]
        quality, problem = output.quality, None
        try:
            value = None if value is None else converted(value, kind)
        except InputError as error:
            value, quality, problem = None, "bad" if quality else None, str(error)
        if value is None:
            if quality is None:
                return None, problem
            # A status can't be written alone, so the number that is there goes with it.
            (there,) = await self._session.read([node])
            value = there.value if isinstance(there.value, int | float | str) else converted(0, kind)
        data: Any = ua.DataValue(ua.Variant(value, kind), None)
        if quality and quality != "good":  # a value without a status is Good
            data.StatusCode = ua.StatusCode(ua.UInt32(_QUALITY[quality]))
        if quality and output.node not in self._unstamped:
            data.SourceTimestamp = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=output.time_us)
        return ua.WriteValue(node, ua.IntegerId(AttributeIds.Value), Value=data), problem

    def _note(self, output: Output, problem: str | None) -> None:
        problems = self._problems.setdefault(output.stream, {})
        self._counters["write_failures" if problem else "writes"] += 1
        if problem:
            problems[output.node] = problem
        else:
            problems.pop(output.node, None)

    def _tell(self, stream: str) -> None:
        text = "; ".join(
            f"{node}: {problem}" for node, problem in sorted(self._problems.get(stream, {}).items())
        )
        self._report(Trouble(kind="write", subject=stream, problem=text or None))
