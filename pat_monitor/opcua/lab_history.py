"""Reading what was entered on a lab's nodes while they were not watched."""

from collections.abc import Mapping

from asyncua import ua

from pat_monitor.acquisition.lab_writes import MOST
from pat_monitor.acquisition.samples import Sample
from pat_monitor.opcua.backfill import LARGEST_PAGE, history_page
from pat_monitor.opcua.session import Session

# Wide margins: the lab's clock is not the analyzer's, and a value may be stamped with its sampling time.
_BACK_US = 3 * 86_400_000_000
_AHEAD_US = 86_400_000_000


async def lab_history(
    session: Session, nodes: Mapping[str, ua.NodeId], watched_until_us: int | None
) -> dict[str, list[Sample]]:
    """Each node's samples by role, from well before `watched_until_us`. Empty where it has no history."""
    times_us = session.server_us, watched_until_us or session.server_us
    start_us, end_us = max(min(times_us) - _BACK_US, 1_000_000), max(times_us) + _AHEAD_US
    return {role: await _whole(session, node, start_us, end_us) for role, node in nodes.items()}


async def _whole(session: Session, node: ua.NodeId, start_us: int, end_us: int) -> list[Sample]:
    """All of a period or nothing: a part would hide that the rest is missing."""
    samples: list[Sample] = []
    while len(samples) < MOST:
        at_us = samples[-1].source_us if samples else start_us
        if (page := await history_page(session, node, at_us, end_us, LARGEST_PAGE)) is None:
            break
        new = [sample for sample in page if not samples or sample.source_us > at_us]
        if not new:
            return samples
        samples += sorted(new, key=lambda sample: sample.source_us)
    return []
