"""The API's endpoints that read."""

import asyncio

from aiohttp import web

from pat_monitor.acquisition.events import EARLIEST_US, LATEST_US
from pat_monitor.errors import InputError
from pat_monitor.files.times import time_text
from pat_monitor.lab.correction import Key
from pat_monitor.monitoring.alarms import Alarm
from pat_monitor.monitoring.stream import RunningStream
from pat_monitor.store import trends
from pat_monitor.store.store import Store
from pat_monitor.web import forms, past, present
from pat_monitor.web.keys import READER, STATION, WHO
from pat_monitor.web.replies import reply
from pat_monitor.web.vitals import now

routes = web.RouteTableDef()
_A_STEP = 50  # streams or alarms; the readings get a turn after each step


@routes.get("/api/v1/status")
async def _status(request: web.Request) -> web.Response:
    forms.query(request, forms.Form)
    streams, lines = list(request.app[STATION].streams.values()), []
    for start in range(0, len(streams), _A_STEP):
        at = now()
        lines += [present.summary(stream, at) for stream in streams[start : start + _A_STEP]]
        await asyncio.sleep(0)
    return await _with_alarms(request, {"streams": lines}, request.app[STATION].board.listed())


@routes.get("/api/v1/stream")
async def _detail(request: web.Request) -> web.Response:
    station, stream = request.app[STATION], _stream(request, forms.query(request, forms.OneStream).stream)
    content = present.detail(station, stream, now())
    return await _with_alarms(request, content, _concerning(stream))


@routes.get("/api/v1/alarms")
async def _alarms(request: web.Request) -> web.Response:
    name = forms.query(request, forms.AnyStream).stream
    alarms = _concerning(_stream(request, name)) if name else request.app[STATION].board.listed()
    return await _with_alarms(request, {}, alarms)


@routes.get("/api/v1/trend")
async def _trend(request: web.Request) -> web.Response:
    form = forms.query(request, forms.TrendQuery)
    stream = _stream(request, form.stream)
    name, only = _subject(stream, form.property, form.calibration)
    last_us = _present_us(stream) if form.last is None else form.last
    span = _span(last_us - round(form.span_s * 1e6) if form.first is None else form.first, last_us)

    def query(store: Store) -> object:
        load = _loader(stream, store)
        found = trends.trend(
            store.readings, form.stream, span, name=name, only=only, load=load, slots=form.slots
        )
        return {"property": name} | past.trend(found, span)

    return await request.app[READER].answer(query)


@routes.get("/api/v1/reading")
async def _reading(request: web.Request) -> web.Response:
    form = forms.query(request, forms.ReadingQuery)
    stream = _stream(request, form.stream)
    name, only = None, None
    if form.property or form.calibration:
        name, only = _subject(stream, form.property, form.calibration)
    return await request.app[READER].answer(
        lambda store: past.reading(store, _loader(stream, store), form.stream, form.time, name, only)
    )


@routes.get("/api/v1/lab")
async def _lab(request: web.Request) -> web.Response:
    form = forms.query(request, forms.LabQuery)
    stream = _stream(request, form.stream)
    _, only = _subject(stream, form.property, form.calibration)
    span = _span(
        EARLIEST_US if form.first is None else form.first, LATEST_US if form.last is None else form.last
    )
    live = [only] if only else stream.plan.calibration_set.live
    return await request.app[READER].answer(
        lambda store: past.labs(store, form.stream, form.property, span, form.count, live)
    )


@routes.get("/api/v1/revisions")
async def _revisions(request: web.Request) -> web.Response:
    form = forms.query(request, forms.RevisionsQuery)
    stream = _stream(request, form.stream)
    key = Key(stream.name, stream.predictor(form.property, form.calibration).id, form.property)
    return await request.app[READER].answer(
        lambda store: past.revisions(store, key, form.count, form.through)
    )


@routes.get("/api/v1/journal")
async def _journal(request: web.Request) -> web.Response:
    form = forms.query(request, forms.JournalQuery)
    name = form.stream and _stream(request, form.stream).name
    return await request.app[READER].answer(lambda store: past.journal(store, name, form.count))


async def _with_alarms(request: web.Request, content: present.Json, alarms: list[Alarm]) -> web.Response:
    alarms.sort(key=present.urgency)
    described = []
    for start in range(0, len(alarms), 4 * _A_STEP):
        described += [present.describe_alarm(alarm) for alarm in alarms[start : start + 4 * _A_STEP]]
        await asyncio.sleep(0)
    return reply({"time": time_text(now().wall_us), "who": request.get(WHO), **content, "alarms": described})


def _stream(request: web.Request, name: str) -> RunningStream:
    return request.app[STATION].stream(name)


def _concerning(stream: RunningStream) -> list[Alarm]:
    """A stream's own alarms, and those of the daemon and of its servers, which suppress them."""
    subjects = {"", *stream.settings.servers}
    return stream.board.of(stream.name) + [a for a in stream.board.of("") if a.subject in subjects]


def _subject(
    stream: RunningStream, name: str | None, calibration: str | None
) -> tuple[str | None, str | None]:
    """Check a property and a calibration, and give the latter's id. With neither, take the first."""
    if name is not None and calibration is None:
        stream.require_property(name)
        return name, None
    if name is not None:
        return name, stream.predictor(name, calibration).id
    running = stream.find(calibration) if calibration else next(iter(stream.calibrations.values()))
    name = next(iter(running.columns), None)
    return name, running.id if calibration or name is None else None


def _loader(stream: RunningStream, store: Store) -> past.Load:
    """Calibrations by id: those at hand, and else the store's copies."""
    return lambda id: stream.plan.calibrations.get(id) or store.archive.load(id)


def _present_us(stream: RunningStream) -> int:
    """Now, by the analyzer's clock once it has been heard from."""
    at = now()
    if stream.state.first_us is None:
        return max(at.wall_us, stream.state.last_us or 0)
    return stream.state.clock_us(at.steady_s) or at.wall_us


def _span(first_us: int, last_us: int) -> tuple[int, int]:
    if first_us > last_us:
        raise InputError("The period starts after its end. Check `from` and `to`.")
    return first_us, last_us
