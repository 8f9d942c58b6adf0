"""Watched folders under the real daemon. Each case has a stream of its own, so that their waits overlap."""

import json
import os
import shutil
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from pat_monitor import save_calibration
from pat_monitor.web.access import token_hash
from tests.support.parts import free_port, pat_monitor
from tests.support.site import AXIS, daemon, get, post, scrape, spectrum, toy_calibration, until

TOKEN = "a-token-for-tests"
RANDOM = np.random.default_rng(0)
DRAWN, OTHER = "2026-01-01T08:00Z", "2026-01-01T09:00Z"


def jcamp(dated):
    points = "\n".join(f"{x}, {y}" for x, y in zip(AXIS, spectrum(10.0, RANDOM), strict=True))
    head = f"##TITLE=scan\n##JCAMP-DX=5.01\n{dated}\n##NPOINTS={len(AXIS)}"
    return f"{head}\n##XYPOINTS=(XY..XY)\n{points}\n##END=\n"


def table(stamp=None):
    rows = [",".join(map(str, row)) for row in (AXIS, spectrum(10.0, RANDOM))]
    return f"time,{rows[0]}\n{stamp},{rows[1]}\n" if stamp else f"{rows[0]}\n{rows[1]}\n"


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


# By stream: a file that is not of the present, how long ago it seems to have been saved, and the advice.
NOT_PRESENT = {
    "month_old": (lambda: jcamp(f"##LONGDATE={ago(days=30):%Y/%m/%d %H:%M:%S}"), 0, "time_zone"),
    "hours_old": (lambda: jcamp(f"##LONGDATE={ago(hours=2):%Y/%m/%d %H:%M:%S}"), 0, "time_zone"),
    "short_date": (lambda: jcamp("##DATE=98/03/14\n##TIME=10:00:00"), 0, "1998-03-14"),
    "only_a_date": (lambda: table(f"{ago(days=30):%Y-%m-%d}"), 0, "is dated"),
    "no_zone": (lambda: table(f"{ago(seconds=1):%Y-%m-%d %H:%M:%S}"), 0, "time_zone"),
    "slow_share": (table, 600, "max_delay_s"),
    "fast_share": (table, -600, "clock"),
}
LABS = ("foreign", "berlin", "touched", "grown", "copied", "renamed", "returned", "slow_copy")


class Site:
    def __init__(self, folder):
        self.folder, self.port, self.config = folder, free_port(), folder / "monitor.toml"
        save_calibration(toy_calibration(), folder / "assay.patcal")
        self.config.write_text(
            f'http.listen = "127.0.0.1:{self.port}"\nhttp.tokens.ada = "{token_hash(TOKEN)}"\n'
        )

    def add(self, stream, keys="", lab_keys=None):
        (self.folder / stream).mkdir()
        text = f'[streams.{stream}]\ncalibrations = ["assay.patcal"]\n'
        text += f'folder = {{ path = "{stream}", pattern = "scan*"{keys} }}\n'
        if lab_keys is not None:
            text += (
                f'lab.mode = "automatic"\nlab.folder = {{ path = "{stream}", pattern = "lab*"{lab_keys} }}\n'
            )
        self.config.write_text(self.config.read_text() + text)

    def write(self, stream, name, text, age_s=0):
        draft = self.folder / stream / ".draft"
        draft.write_text(text)
        os.utime(draft, (time.time() - age_s,) * 2)
        draft.rename(self.folder / stream / name)

    def export(self, stream, name, value, more="", age_s=0):
        self.write(stream, name, f"sampled,assay\n{DRAWN},{value}\n{more}", age_s)

    def values(self, stream):
        listed = json.loads(get(self.port, f"/api/v1/lab?stream={stream}&property=assay"))["values"]
        return [one["value"] for one in sorted(listed, key=lambda one: one["sampled"])]

    def alarms(self, stream):
        listed = json.loads(get(self.port, "/api/v1/alarms"))["alarms"]
        kinds = ("input_fault", "lab_source")
        return " ".join(
            json.dumps(one) for one in listed if one["stream"] == stream and one["alarm"] in kinds
        )

    def metric(self, name, stream):
        return scrape(self.port)(name, stream=stream)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    for stream in (*NOT_PRESENT, "same_second", "damaged"):
        site.add(stream)
    site.add("zoned", ', time_zone = "Asia/Tokyo"')
    for stream in LABS:
        site.add(stream, lab_keys="")
        if stream not in ("foreign", "berlin"):
            site.export(stream, "lab-a.csv", 12.0, age_s=7200)
    site.write("foreign", "lab.csv", f"sampled,sample_point,assay\n{DRAWN},reactor2,13.0\n")
    site.write("berlin", "lab.csv", "sampled,assay\n2026-01-01 09:00,13.0\n")
    site.write("damaged", "scan-a.csv", table()[:-200] + "\n")
    with daemon(site.config, site.port):
        until(lambda: all(site.values(stream) == [12.0] for stream in LABS[2:]))
        for stream, (content, age_s, _) in NOT_PRESENT.items():
            site.write(stream, "scan.txt", content(), age_s)
        for stream in LABS[2:-1]:
            site.export(stream, "lab-b.csv", 10.0, age_s=3600)
        until(lambda: all(site.values(stream) == [10.0] for stream in LABS[2:-1]))

        os.utime(site.folder / "touched" / "lab-a.csv")
        site.export("grown", "lab-a.csv", 12.0, "2026-01-01T08:30Z,10.2\n")
        shutil.copy(site.folder / "copied" / "lab-a.csv", site.folder / "copied" / "lab-a (2).csv")
        (site.folder / "renamed" / "lab-a.csv").unlink()
        site.export("renamed", "lab-a-old.csv", 12.0)
        site.export("returned", "lab-b.csv", 12.0)
        for stream in LABS[2:-1]:  # files are read in the order of their saving, so this one is last
            site.write(stream, "lab-z.csv", f"sampled,assay\n{OTHER},10.1\n")
        yield site


@pytest.mark.parametrize("stream", ["touched", "grown", "copied", "renamed"])
def test_an_export_that_only_repeats_itself_leaves_the_later_correction_standing(site, stream):
    until(lambda: 10.1 in site.values(stream))
    assert site.values(stream)[0] == 10.0


def test_a_correction_back_to_the_first_value_stands(site):
    until(lambda: 10.1 in site.values("returned"))
    assert site.values("returned") == [12.0, 10.1]


def test_an_export_that_was_saved_before_a_persons_correction_does_not_undo_it_by_arriving_late(site):
    sample = {"stream": "slow_copy", "property": "assay", "sampled": DRAWN}
    post(site.port, "/api/v1/lab/correct", sample | {"value": 11.0, "why": "a retest"}, TOKEN)
    site.export("slow_copy", "lab-b.csv", 10.0, f"{OTHER},10.1\n", age_s=240)
    until(lambda: 10.1 in site.values("slow_copy"))
    assert site.values("slow_copy") == [11.0, 10.1]


def test_files_of_the_same_second_are_all_readings(site):
    dated = f"##LONGDATE={ago(seconds=1):%Y/%m/%d %H:%M:%S} +0000"
    for number in range(5):
        site.write("same_second", f"scan{number}.jdx", jcamp(dated))
    assert until(lambda: site.metric("pat_readings_total", "same_second") == 5, 30)


def test_with_its_zone_stated_a_fresh_file_is_published(site):
    local = datetime.now(ZoneInfo("Asia/Tokyo"))
    site.write("zoned", "scan.jdx", jcamp(f"##DATE={local:%d/%m/%y}\n##TIME={local:%H:%M:%S}"))
    assert until(lambda: site.metric("pat_prediction", "zoned")) == pytest.approx(10, abs=0.15)


@pytest.mark.parametrize("stream", NOT_PRESENT)
def test_a_spectrum_that_is_not_known_to_be_present_is_not_published(site, stream):
    until(lambda: site.alarms(stream) or site.metric("pat_readings_total", stream))
    assert site.metric("pat_prediction", stream) is None
    assert NOT_PRESENT[stream][2] in until(lambda: site.alarms(stream), 5)


@pytest.mark.parametrize(("stream", "key"), [("foreign", "sample_point ="), ("berlin", "time_zone =")])
def test_an_export_that_may_not_mean_what_it_seems_to_raises_an_alarm_that_names_the_key(site, stream, key):
    until(lambda: site.alarms(stream) or site.values(stream))
    assert site.values(stream) == []
    assert key in site.alarms(stream)


def test_a_spectrum_that_could_not_be_read_is_a_gap(site):
    until(lambda: site.alarms("damaged"))
    site.write("damaged", "scan-b.csv", table())
    until(lambda: site.metric("pat_prediction", "damaged"))
    assert "scan-a.csv" in pat_monitor("export", site.config, "--stream", "damaged", "--what", "gaps").stdout


def test_check_says_what_to_add_and_passes_once_it_is_added(tmp_path):
    site = Site(tmp_path)
    site.add("reactor", lab_keys="")
    site.write("reactor", "lab-a.csv", "sampled,assay\n2026-01-01 09:00,10.0\n")
    site.write("reactor", "lab-b.csv", f"sampled,Kind,Note,assay\n{DRAWN},Routine,cloudy,10.0\n")
    assert 'time_zone = "Europe/Berlin"' in pat_monitor("check", site.config, check=False).stderr
    keys = '"lab*", time_zone = "UTC+1", only = { Kind = "routine" }, ignore_column = ["Note"]'
    site.config.write_text(site.config.read_text().replace('"lab*"', keys))
    (tmp_path / "reactor" / "lab-a.csv").write_text("sampled,Kind,assay\n2026-01-01 09:00,Blank,0.0\n")
    assert pat_monitor("check", site.config, check=False).returncode == 0
