"""The JSON API. The toy analyzer reads an assay of 10 unless it is told otherwise."""

import pytest

from pat_monitor.chemometrics.status import Status
from pat_monitor.files.times import time_text
from tests.support.parts import ROOT
from tests.web.served import APPROVE, AUTOMATIC
from tests.web.test_access import routes


def assay(site):
    return site.get("stream")["calibrations"][0]["properties"][0]


def test_status_gives_the_value_inside_its_interval(serve):
    site = serve()
    site.rig.read(5, assay=12.0)
    (stream,) = site.status()["streams"]
    (known,) = stream["properties"]
    assert (stream["health"], known["unit"], known["trusted"]) == ("normal", "%", True)
    assert known["low"] < 12.0 < known["high"] < 12.5


@pytest.mark.parametrize("fault", ["silent", "bad"])
def test_a_stale_number_is_absent(serve, fault):
    site = serve(APPROVE)
    site.rig.teach(3, 1.0)
    site.rig.wait(600) if fault == "silent" else site.rig.read(status=Status.BAD_QUALITY)
    detail = site.get("stream")
    for known in (site.status()["streams"][0]["properties"][0], detail["properties"][0], assay(site)):
        assert [known[key] for key in ("value", "low", "high", "frozen", "trusted")] == [None] * 4 + [False]
    assert assay(site)["correction"]["proposed_value"] is None
    assert detail["calibrations"][0]["diagnostics"]["q"]["value"] is None


def test_an_outlier_is_flagged_and_its_band_is_blamed(serve):
    site = serve()
    clean_us = site.rig.read(5)
    site.rig.read(contaminant=1.0)
    assert not site.status()["streams"][0]["properties"][0]["trusted"]
    reading = site.get("reading")
    low, high = reading["blame"]["causes"][0]["band"]
    assert reading["outlier"] and low <= 1330 <= high
    assert sum(reading["blame"]["q"]) == pytest.approx(reading["diagnostics"]["q"]["value"])
    assert len(reading["inputs"]["spectrum"]) == len(reading["envelope"]["low"]) == 40
    earlier = site.get("reading", time=time_text(clean_us + 20_000_000))
    assert (earlier["time"], earlier["outlier"]) == (time_text(clean_us), False)


def test_a_reading_outlives_its_spectrum_and_an_unusable_one_has_no_blame(serve):
    site = serve()
    assert "no stored readings" in site.get("reading", 400)["error"]
    site.rig.read(status=Status.BAD_QUALITY)
    assert (site.get("reading")["status"], site.get("reading")["blame"]) == ("bad_quality", None)
    site.rig.read()
    site.rig.store.readings.spectra.execute("DELETE FROM blocks")
    reading = site.get("reading")
    assert reading["inputs"] is None and reading["properties"][0]["value"] == pytest.approx(10, abs=0.1)


def test_alarms_are_acknowledged_shelved_and_journalled_under_the_tokens_name(serve):
    site = serve("properties.assay.high = 12.0")
    site.rig.read(20, assay=13.0)
    alarm = {"alarm": "spec_high", "subject": "assay"}

    def state():
        (found,) = site.get("alarms")["alarms"]
        return found["state"], found["acknowledged"]

    assert state() == ("active", False)
    site.post("acknowledge", **alarm)
    assert state() == ("active", True)
    assert "reason" in site.post("shelve", 400, **alarm, seconds=60)["error"]
    assert "30 days" in site.post("shelve", 400, **alarm, seconds=1e300, why="for ever")["error"]
    site.post("shelve", who="bo", **alarm, seconds=600, why="grade change")
    assert state() == ("shelved", True)
    site.post("unshelve", **alarm)
    assert state() == ("active", False)
    entries = [(e["who"], e["action"], e["why"]) for e in site.get("journal", count=3)["entries"]]
    assert entries[1:] == [("bo", "alarm shelved", "grade change"), ("ada", "alarm acknowledged", "")]


@pytest.mark.parametrize(
    ("typed", "value"),
    [(10.5, 10.5), ("10,5", 10.5), (" 10.5 ", 10.5), ("0,125", 0.125), ("1234,567", 1234.567), ("-1e1", -10)],
)
def test_a_lab_value_may_have_a_decimal_comma(serve, typed, value):
    site = serve(AUTOMATIC)
    sampled_us = site.rig.read()
    site.add_lab(sampled_us, typed)
    assert site.rig.labs()[sampled_us].version.value == value


def test_a_doubtful_lab_entry_is_refused_whole(serve):
    site = serve(AUTOMATIC)
    sampled_us = site.rig.read()
    assert "10.500 or 10500" in site.add_lab(sampled_us, "10,500", 400)["error"]
    for typed in ("1.234,5", "1,234.5", "1 234", "10 %", "nan", "1e999", "1_0", "", True, None, [1]):
        site.add_lab(sampled_us, typed, 400)
    good = {"property": "assay", "sampled": time_text(sampled_us), "value": 10}
    for wrong, word in [
        ({"sampled": "2026-01-01T00:01:00"}, "zone"),
        ({"sampled": "2026-01-01"}, "zone"),
        ({"sampled": sampled_us}, "zone"),
        ({"sampled": "2026-01-01T00:01:00-01:00"}, "future"),
        ({"property": "asay"}, "it has assay"),
        ({"units": "%"}, "units"),
    ]:
        assert word in site.post("lab/add", 400, values=[good, good | wrong])["error"]
    assert site.rig.labs() == {}


def test_a_lab_value_is_never_overwritten_by_accident(serve):
    site = serve(AUTOMATIC)
    sampled_us = site.rig.read(20)
    site.rig.read(20)
    sample = {"property": "assay", "sampled": time_text(sampled_us)}
    assert [site.add_lab(sampled_us, 10.4)["new"] for _ in range(2)] == [1, 0]
    assert "on record as 10.4" in site.add_lab(sampled_us, 10.3, 400)["error"]
    assert len(site.add_lab(sampled_us, 10.3, existing="keep")["kept"]) == 1
    site.post("lab/correct", 400, **sample, value=10.3)
    site.post("lab/correct", 400, property="assay", sampled=time_text(sampled_us - 1), value=10.3, why="typo")
    site.post("lab/correct", **sample, value=10.3, why="typo")
    (entry,) = site.get("lab", property="assay")["values"]
    assert (entry["value"], entry["held"], entry["source"]) == (10.3, None, "ada")
    assert site.rig.shift() > 0.01
    site.post("lab/withdraw", **sample, why="wrong bottle")
    assert site.rig.shift() == 0
    assert "withdrawn" in site.add_lab(sampled_us, 10.3, 400)["error"]


def test_lab_values_are_listed_from_the_newest_back(serve):
    site = serve(AUTOMATIC + 'shadow_calibrations = ["other.patcal"]')
    times = [time_text(time_us) for time_us in site.rig.teach(4, 0.5)]
    found = site.get("lab", property="assay", count=2, to=times[2])
    assert ([value["sampled"] for value in found["values"]], found["more"]) == (times[1:3], True)
    assert {value["calibration"] for value in found["values"]} == set(
        site.rig.stream.plan.calibration_set.live
    )


def test_approval_takes_two_people_and_publishes_what_was_shown(serve):
    site = serve(APPROVE + "lab.second_person = true")
    site.rig.teach(2, 1.0)
    outdated = assay(site)["correction"]["proposal"]
    site.rig.teach(3, 1.0)
    assert "replaced" in site.post("approve", 400, proposal=outdated)["error"]
    shown = assay(site)
    proposal, promised = (
        shown["correction"]["proposal"],
        shown["correction"]["proposed_value"] - shown["frozen"],
    )
    for _ in range(2):
        assert site.post("approve", 202, proposal=proposal)["result"] == "needs_second_person"
    assert [request["who"] for request in site.get("stream")["requests"]] == ["ada"]
    assert assay(site)["correction"]["revision"] == 0
    site.post("approve", who="bo", proposal=proposal)
    assert site.rig.shift() == pytest.approx(promised, abs=0.02) == pytest.approx(1.0, abs=0.3)
    assert site.get("stream")["requests"] == []


def test_a_changed_calibration_is_approved_by_its_proposal(serve):
    site = serve(APPROVE)
    site.rig.edit("assay.patcal", "other.patcal")
    pending = site.get("stream")["pending"]
    assert pending["calibrations"] == ["other"]
    site.post("approve", proposal=pending["proposal"])
    assert [(one["name"], one["role"]) for one in site.get("stream")["calibrations"]] == [("other", "live")]


def test_a_failing_disk_is_a_503_and_changes_nothing(serve):
    site = serve(AUTOMATIC)
    sampled_us = site.rig.read(5)
    site.rig.store.records.execute("PRAGMA query_only = 1")
    assert "disk" in site.add_lab(sampled_us, 10.5, 503)["error"]
    assert site.get("lab", property="assay")["values"] == []
    assert site.status()["streams"][0]["fresh"]


@pytest.mark.parametrize(
    ("endpoint", "query", "word"),
    [
        ("stream", {"stream": "x' OR 1=1 --"}, "no stream"),
        ("trend", {"property": "water"}, "it has assay"),
        ("trend", {"calibration": "nothing"}, "it has assay"),
        ("trend", {"from": "2026-01-02T00:00Z", "to": "2026-01-01T00:00Z"}, "after its end"),
        ("trend", {"span_s": "nan"}, "span_s"),
        ("trend", {"slots": 10**9}, "slots"),
        ("trend", {"form": "2026-01-02T00:00Z"}, "form"),
        ("reading", {"time": "9999-12-31T23:59-10:00"}, "time"),
        ("revisions", {"property": "assay", "through": 10**30}, "through"),
    ],
)
def test_a_bad_query_says_what_is_wrong(serve, endpoint, query, word):
    assert word in serve().get(endpoint, 400, **query)["error"]


def test_every_endpoint_is_documented(serve):
    manual = (ROOT / "docs" / "api.md").read_text()
    for method, path in routes(serve().rig.station):
        assert method == "HEAD" or path in ("/", "/static") or f"`{method} {path}`" in manual, path
