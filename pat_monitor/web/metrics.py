"""The metrics, built at each scrape so that a reading costs nothing here."""

import asyncio
import marshal
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import blake2b
from importlib.metadata import version
from itertools import accumulate
from math import isfinite

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from pat_monitor.acquisition.events import Now
from pat_monitor.chemometrics.drift import WORTH_SAMPLING
from pat_monitor.chemometrics.drift.validation import RULES, Validation
from pat_monitor.chemometrics.status import UNUSABLE, status_text
from pat_monitor.monitoring.alarm_kinds import KINDS, SITE_KINDS
from pat_monitor.monitoring.alarms import AlarmBoard
from pat_monitor.monitoring.lane import Lane, Result
from pat_monitor.monitoring.results import DIAGNOSTICS, FROZEN, HALF_WIDTH, VALUE
from pat_monitor.monitoring.specification import specification_limits
from pat_monitor.monitoring.stream import StreamState
from pat_monitor.monitoring.trust import objections
from pat_monitor.station.station import Station
from pat_monitor.web.metric_names import DIAGNOSTIC_METRICS, LATENCY, METRICS
from pat_monitor.web.vitals import LATENCY_BOUNDS_S, Vitals

# A metric's name, its value, and the values of its labels. A value that is None or not finite is left out.
Point = tuple[str, float | None, tuple[str, ...]]

_STREAMS_A_STEP, _SAMPLES_A_STEP = 20, 500
# Counted from zero, or `increase()` would miss the first.
_USUAL_FLAGS = ("high_residual", "high_leverage", "no_neighbour", "out_of_range")


class _Families(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def exposition(station: Station, vitals: Vitals, now: Now) -> Iterator[bytes]:
    """The text in short steps, some empty. Each stream's numbers are from one moment."""
    found: defaultdict[str, list[tuple[float, tuple[str, ...]]]] = defaultdict(list)

    def keep(points: Iterable[Point]) -> None:
        for name, value, labels in points:
            if value is not None and isfinite(value):
                found[name].append((float(value), labels))

    keep(_site(station, vitals))
    for count, stream in enumerate(list(station.streams.values()), 1):
        keep(_stream(stream, now))
        if count % _STREAMS_A_STEP == 0:
            yield b""
    rendered, before = {}, vitals.rendered
    for name in METRICS:
        for start in range(0, len(found[name]), _SAMPLES_A_STEP):
            points = found[name][start : start + _SAMPLES_A_STEP]
            # Most series stand still from one scrape to the next, and writing text is most of the work.
            digest = blake2b(marshal.dumps(points, 2), digest_size=16, person=b"%d" % start).digest()
            text = rendered[name, digest] = before.get((name, digest)) or _text(name, points, first=not start)
            yield text
    vitals.rendered = rendered
    bounds = [*map(str, LATENCY_BOUNDS_S), "+Inf"]
    buckets = list(zip(bounds, accumulate(vitals.latencies), strict=True))
    latency = HistogramMetricFamily(*LATENCY, buckets=buckets, sum_value=vitals.latency_s)
    yield generate_latest(_Families([latency, *PROCESS_COLLECTOR.collect()]))


def _text(name: str, points: list[tuple[float, tuple[str, ...]]], *, first: bool) -> bytes:
    keys, meaning = METRICS[name][0].split(), METRICS[name][1]
    family = Metric(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
    family.samples = [Sample(name, dict(zip(keys, labels, strict=True)), value) for value, labels in points]
    text = generate_latest(_Families([family]))
    return text if first else text.split(b"\n", 2)[2]  # HELP and TYPE come once


@cache
def _version() -> str:
    return version("pat-monitor")


def _site(station: Station, vitals: Vitals) -> Iterator[Point]:
    yield from _alarms(station.board, "", SITE_KINDS)
    for server, events in vitals.links.items():
        yield "pat_link_up", server in station.monitor.troubles.connected, (server,)
        yield from (("pat_link_events_total", count, (server, event)) for event, count in events.items())
    yield "pat_busy_seconds_total", vitals.busy_s, ()
    yield "pat_overloads_total", vitals.overloads, ()
    yield from (("pat_store_bytes", size, (name,)) for name, size in station.store.file_sizes().items())
    yield "pat_store_failures_total", station.storage.failures, ()
    yield from (("pat_reloads_total", count, (outcome,)) for outcome, count in vitals.reloads.items())
    yield "pat_tasks", len(asyncio.all_tasks()), ()
    yield "pat_build_info", 1, (_version(),)


def _alarms(board: AlarmBoard, stream: str, kinds: Iterable[str]) -> Iterator[Point]:
    alarms = board.of(stream)
    active = {alarm.kind for alarm in alarms if alarm.active}
    for kind in kinds:
        yield "pat_alarm_active", kind in active, (stream, kind)
        yield "pat_alarms_total", board.annunciations[stream, kind], (stream, kind, KINDS[kind].level)
    for alarm in (alarm for alarm in alarms if alarm.annunciated):
        yield "pat_alarm_annunciated", 1, (stream, alarm.kind, alarm.subject, KINDS[alarm.kind].level)
    yield "pat_alarms_unacknowledged", sum(not alarm.acknowledged for alarm in alarms), (stream,)
    yield "pat_alarms_shelved", sum(alarm.shelved_until_us is not None for alarm in alarms), (stream,)


def _stream(stream: StreamState, now: Now) -> Iterator[Point]:
    name = stream.name
    yield "pat_stream_health", int(stream.health(now.steady_s)), (name,)
    yield from _alarms(stream.board, name, stream.alarm_kinds)
    yield "pat_readings_total", sum(stream.statuses.values()), (name,)
    yield (
        "pat_readings_unusable_total",
        sum(n for bits, n in stream.statuses.items() if bits & UNUSABLE),
        (name,),
    )
    flags = Counter(dict.fromkeys(_USUAL_FLAGS, 0))
    for status, count in stream.statuses.items():
        for flag in status_text(status).split("+") if status else ():
            flags[flag] += count
    yield from (("pat_readings_flagged_total", count, (name, flag)) for flag, count in flags.items())
    yield "pat_readings_lost_total", stream.lost, (name,)
    yield "pat_gaps_total", stream.gaps, (name,)
    yield "pat_last_reading_timestamp_seconds", stream.last_us and stream.last_us / 1e6, (name,)
    for subject, specification in stream.specifications.items():
        for kind, (_, limit) in specification_limits(stream.settings.properties[subject]).items():
            yield "pat_specification_limit", limit, (name, subject, kind)
            yield "pat_specification_excursions_total", specification.excursions[kind], (name, subject, kind)
    for subject, (sampled_us, _) in stream.lab_watch.patience.items():
        yield "pat_lab_sample_timestamp_seconds", sampled_us and sampled_us / 1e6, (name, subject)
    for lane in stream.active:
        result = stream.current(lane, now.steady_s)
        yield from _diagnostics(lane, result)
        for column, known in enumerate(lane.calibration.properties):
            if not lane.shadow:
                yield from _prediction(stream, lane, column, result)
            elif result:
                yield "pat_shadow_prediction", result.number(column, VALUE), (name, known.name, lane.name)
        for track in lane.tracks:
            labels = name, track.key.property, lane.name
            yield "pat_correction_revision", track.revision, labels
            yield "pat_correction_pairs", track.fold.pairs, labels
            for kind, validation in track.validation.items():
                yield from _validation(validation, (*labels, kind))


def _diagnostics(lane: Lane, result: Result | None) -> Iterator[Point]:
    labels = lane.stream, lane.name
    for place, diagnostic in enumerate(DIAGNOSTICS):
        metric = DIAGNOSTIC_METRICS[diagnostic]
        yield metric, result.numbers[place] if result else None, labels
        if limit := lane.calibration.limits.get(diagnostic):
            yield f"{metric}_limit", limit.warning, (*labels, "warning")
            yield f"{metric}_limit", limit.alarm, (*labels, "alarm")
    if result and lane.checks and "q" in lane.calibration.typical:
        yield "pat_residual_shift", lane.checks.shift, labels


def _prediction(stream: StreamState, lane: Lane, column: int, result: Result | None) -> Iterator[Point]:
    known, track = lane.calibration.properties[column], lane.tracks[column] if lane.tracks else None
    labels = stream.name, known.name
    yield (
        "pat_property_info",
        1,
        (*labels, known.unit or "", lane.name, lane.id, track.mode if track else "off"),
    )
    yield ("pat_prediction_trusted", not objections(stream, lane, column, result), labels)
    yield "pat_lab_value", track.lab_value if track else None, labels
    if result is None:
        return
    value, half_width = result.number(column, VALUE), result.number(column, HALF_WIDTH)
    yield "pat_prediction", value, labels
    yield "pat_prediction_frozen", result.number(column, FROZEN), labels
    yield "pat_prediction_low", value - half_width, labels
    yield "pat_prediction_high", value + half_width, labels
    if track and track.mode != "off" and not track.behind and (features := result.features(column)):
        learned = track.fold.learner.correction
        worth = float(learned.uncertainty(features)[0])
        yield "pat_lab_sample_worth", worth, labels
        yield "pat_lab_sample_advised", worth >= WORTH_SAMPLING, labels
        if track.mode != "automatic":
            yield "pat_prediction_proposed", float((features.frozen + learned.apply(features)[0])[0]), labels


def _validation(validation: Validation, labels: tuple[str, ...]) -> Iterator[Point]:
    yield "pat_validation_pairs", validation.n, labels
    yield "pat_validation_probation", 1, (*labels, validation.probation)
    for figure in ("bias", "sep", "rmsep", "slope"):
        yield f"pat_validation_{figure}", getattr(validation, figure), labels
    for test in ("bias", "sep", "slope"):
        yield "pat_validation_p_value", getattr(validation, f"{test}_p"), (*labels, test)
    if chart := validation.chart:
        for name, field in (("individuals", "difference"), ("moving_range",) * 2, ("ewma",) * 2):
            yield "pat_validation_difference", getattr(chart, field), (*labels, name)
            yield "pat_validation_difference_limit", getattr(chart, f"{field}_limit"), (*labels, name)
        yield from (("pat_validation_signal", rule in chart.signals, (*labels, rule)) for rule in RULES)
