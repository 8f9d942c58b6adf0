"""Reading nodes at a fixed period, for servers that subscribe badly."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Sequence

from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds

from pat_monitor.acquisition.samples import BAD, Doubt, Moment, Sample, same_value
from pat_monitor.clock import steady_s
from pat_monitor.opcua.items import Item, News
from pat_monitor.opcua.nodes import node_problem
from pat_monitor.opcua.session import Session

TURN_S = 0.5
BETWEEN_POLLS = Doubt("the analyzer was quicker than the polling", False)


class Polling:
    """Watches nodes by reading them all at a fixed period."""

    def __init__(self, session: Session, counters: Counter[str], period_s: float) -> None:
        self._session, self._counters, self._period_s = session, counters, period_s
        self._handles = itertools.count(1)
        self._items: dict[ua.NodeId, Item] = {}
        self._due_s = self._polled_s = 0.0

    async def start(self) -> None:
        self._items, self._polled_s = {}, steady_s()

    async def resume(self, *, same_session: bool) -> bool:
        return False  # nothing was queued for us

    async def add(self, items: Sequence[Item]) -> None:
        found = await self._session.read([item.node for item in items], AttributeIds.DataType)
        for item, sample in zip(items, found, strict=True):
            item.problem = node_problem(sample.code) if sample.code & BAD else None
            if item.problem is None:
                item.handle = next(self._handles)
                self._items[item.node], self._due_s = item, 0.0

    async def remove(self, items: Sequence[Item]) -> None:
        for item in items:
            self._items.pop(item.node, None)

    async def fit(self, largest_bytes: int) -> None:
        """A read holds one value of each node, so it can't grow with a backlog."""

    def acknowledge(self) -> None:
        """The server keeps nothing for us."""

    async def collect(self) -> News:
        await asyncio.sleep(min(TURN_S, max(0.0, self._due_s - steady_s())))
        session, began_s = self._session, steady_s()
        if began_s < self._due_s - 0.001 or not self._items:
            await session.namespaces_changed()  # any small read shows that the server is there
            self._due_s = self._due_s if self._items else began_s + TURN_S
            return News({}, Moment(steady_s(), session.server_us, 0.0))
        items = list(self._items.values())
        samples = await session.read([item.node for item in items])
        self._counters["polls"] += 1
        changed = {
            item.handle: [sample]
            for item, sample in zip(items, samples, strict=True)
            if self._is_new(sample, item.last)
        }
        moment = Moment(steady_s(), session.server_us, steady_s() - self._polled_s)
        on_time = began_s < self._due_s + self._period_s
        self._polled_s, self._due_s = began_s, (self._due_s if on_time else began_s) + self._period_s
        return News(changed, moment, doubt=BETWEEN_POLLS)

    def _is_new(self, sample: Sample, last: Sample | None) -> bool:
        if last is None or sample.code != last.code or not same_value(sample.value, last.value):
            return True
        return self._session.server.notify_on == "timestamp" and sample.source_us != last.source_us
