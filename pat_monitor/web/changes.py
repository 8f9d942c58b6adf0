"""The API's endpoints that change something. `access.guard` lets none be reached without a token."""

from aiohttp import web

from pat_monitor.acquisition.events import LabValue
from pat_monitor.errors import InputError
from pat_monitor.files.times import time_text
from pat_monitor.lab.versions import Version, standing
from pat_monitor.station.actions import Actions
from pat_monitor.web import forms
from pat_monitor.web.keys import STATION, WHO
from pat_monitor.web.replies import reply
from pat_monitor.web.vitals import now

routes = web.RouteTableDef()


def _actions(request: web.Request, form: forms.Change) -> Actions:
    return Actions(request.app[STATION], request[WHO], form.why, now())


def _result(result: str = "done") -> web.Response:
    return reply({"result": result}, 200 if result == "done" else 202)


@routes.post("/api/v1/acknowledge")
async def _acknowledge(request: web.Request) -> web.Response:
    form = await forms.body(request, forms.AlarmChange)
    _actions(request, form).acknowledge(form.stream, form.alarm, form.subject)
    return _result()


@routes.post("/api/v1/shelve")
async def _shelve(request: web.Request) -> web.Response:
    form = await forms.body(request, forms.Shelve)
    _actions(request, form).shelve(form.stream, form.alarm, form.subject, form.seconds)
    return _result()


@routes.post("/api/v1/unshelve")
async def _unshelve(request: web.Request) -> web.Response:
    form = await forms.body(request, forms.AlarmChange)
    _actions(request, form).unshelve(form.stream, form.alarm, form.subject)
    return _result()


@routes.post("/api/v1/approve")
async def _approve(request: web.Request) -> web.Response:
    form = await forms.body(request, forms.Approve)
    return _result(_actions(request, form).approve(form.stream, form.proposal))


@routes.post("/api/v1/reset")
async def _reset(request: web.Request) -> web.Response:
    form = await forms.body(request, forms.Reset)
    return _result(_actions(request, form).reset(form.stream, form.property, form.at))


@routes.post("/api/v1/rollback")
async def _roll_back(request: web.Request) -> web.Response:
    form = await forms.body(request, forms.RollBack)
    actions = _actions(request, form)
    return _result(actions.roll_back(form.stream, form.property, form.revision, form.calibration))


@routes.post("/api/v1/promote")
async def _promote(request: web.Request) -> web.Response:
    form = await forms.body(request, forms.Promote)
    return _result(_actions(request, form).promote(form.stream, form.calibration, form.replacing))


@routes.post("/api/v1/lab/add")
async def _add(request: web.Request) -> web.Response:
    form = await forms.body(request, forms.AddLab)
    actions = _actions(request, form)
    if form.existing == "replace":
        actions.require_reason()
    values, kept = [], []
    for value in (_lab_value(form.stream, measured) for measured in form.values):
        old = _standing(actions, value)
        if old and not old.doubt and old.content == (value.value, value.text, value.unit or old.unit, False):
            continue  # a repeat is no news, and must not undo a rollback
        if old is None or old.doubt or form.existing == "replace":
            values.append(value)
        elif form.existing == "keep":
            kept.append(value)
        else:
            said = "withdrawn" if old.withdrawn else f"{old.text or old.value} {old.unit}".strip()
            raise InputError(
                f"The {value.property} value sampled at {time_text(value.sampled_us)} is on record as "
                f"{said}. Correct that one, or check the time."
            )
    return _entered(actions, form.stream, values, kept)


@routes.post("/api/v1/lab/correct")
async def _correct(request: web.Request) -> web.Response:
    form = await forms.body(request, forms.CorrectLab)
    actions, value = _actions(request, form), _lab_value(form.stream, form)
    actions.require_reason()
    if _standing(actions, value) is None:
        raise InputError(
            f"No {value.property} value was sampled at that time. Give the time exactly as listed."
        )
    return _entered(actions, form.stream, [value], [])


@routes.post("/api/v1/lab/withdraw")
async def _withdraw(request: web.Request) -> web.Response:
    form = await forms.body(request, forms.WithdrawLab)
    actions = _actions(request, form)
    actions.require_reason()
    value = LabValue(
        stream=form.stream, property=form.property, sampled_us=form.sampled, value=None, withdrawn=True
    )
    return _entered(actions, form.stream, [value], [])


def _lab_value(stream: str, measured: forms.Measured) -> LabValue:
    if (measured.value is None) != bool(measured.text):
        raise InputError('Give either a value or, where the lab gave no number, a text such as "<0.05".')
    given = {name: getattr(measured, name) for name in ("property", "value", "text", "unit", "sample_id")}
    return LabValue(stream=stream, sampled_us=measured.sampled, **given)


def _standing(actions: Actions, value: LabValue) -> Version | None:
    stream = actions.stream(value.stream).name
    versions = actions.station.store.labs.versions_of(stream, value.property, value.sampled_us)
    return standing(versions) if versions else None


def _entered(actions: Actions, stream: str, values: list[LabValue], kept: list[LabValue]) -> web.Response:
    """Enter values, and say how each was understood."""
    news = actions.enter_lab_values(stream, values)

    def echo(value: LabValue) -> dict[str, object]:
        return {"property": value.property, "sampled": time_text(value.sampled_us), "value": value.value}

    return reply({"result": "done", "new": news, "values": [*map(echo, values)], "kept": [*map(echo, kept)]})
