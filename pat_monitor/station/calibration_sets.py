"""Which calibrations run: the configured ones, after promotions and subject to approval."""

from hashlib import sha256

from pat_monitor.config.streams import Stream
from pat_monitor.monitoring.calibration_set import CalibrationSet
from pat_monitor.station.learning import MONITOR
from pat_monitor.store.store import Store


def choose(
    store: Store, name: str, settings: Stream, configured: CalibrationSet
) -> tuple[CalibrationSet, CalibrationSet | None]:
    """The calibration_set to run, and the one that awaits approval, if any."""
    wanted = configured
    for live, (candidate, title) in _promotions(store, name, configured).items():
        wanted = wanted.with_shadow(candidate, title).swapped(live, candidate)
    approved = _approved(store, name)
    if approved and settings.lab and settings.lab.mode == "approve" and not approved.publishes_as(wanted):
        return approved.awaiting(wanted), wanted
    return wanted, None


def record(
    store: Store, name: str, calibration_set: CalibrationSet, now_us: int, who: str = MONITOR, why: str = ""
) -> None:
    """Note the calibration_set that is published from now on."""
    before = _approved(store, name)
    if before is None or not before.publishes_as(calibration_set):
        live = {id: calibration_set.names[id] for id in calibration_set.live}
        store.journal.write(now_us, who, "calibrations changed", name, "", why, live=live)
    store.notes.put("lineups", name, vars(calibration_set))


def promote(store: Store, name: str, live: str, candidate: str, title: str) -> None:
    """Note, for the configured calibration that `live` is or stands in for, the one that now does."""
    promotions = store.notes.get("promotions", name) or {}
    configured = next((id for id, (other, _) in promotions.items() if other == live), live)
    store.notes.put("promotions", name, promotions | {configured: [candidate, title]})


def forget_promotions(store: Store, name: str, configured: CalibrationSet) -> None:
    """Drop the promotions that the configuration has caught up with, so that they can't come back."""
    store.notes.put("promotions", name, _promotions(store, name, configured) or None)


def _promotions(store: Store, name: str, configured: CalibrationSet) -> dict[str, list[str]]:
    """A promotion stands while the file names the retired calibration as live, whatever else it names."""
    kept, live = store.notes.get("promotions", name) or {}, configured.live
    return {id: other for id, other in kept.items() if id in live and other[0] not in live}


def proposal(calibration_set: CalibrationSet) -> str:
    """What an approver of this calibration_set must quote."""
    return sha256(
        repr((calibration_set.default, sorted(calibration_set.by_batch.items()))).encode()
    ).hexdigest()[:12]


def _approved(store: Store, name: str) -> CalibrationSet | None:
    if (kept := store.notes.get("lineups", name)) is None:
        return None
    by_batch = {batch: tuple(ids) for batch, ids in kept["by_batch"].items()}
    return CalibrationSet(default=tuple(kept["default"]), by_batch=by_batch, names=kept["names"])
