import json
import os
import struct
import zlib
from datetime import UTC, datetime

import pytest

from pat_monitor import clock
from pat_monitor.chemometrics.status import Status
from pat_monitor.config.folders import Folder, LabFolder
from pat_monitor.files.folders import SpectraFolder
from pat_monitor.files.lab_folder import LabExports

START_S = 1_773_482_400  # 2026-03-14 10:00 UTC


class Plant:
    """A folder, the clocks, and a daemon that polls every three seconds and keeps its marks."""

    def __init__(self, path, monkeypatch):
        self.path, self.now_s, self.seen, self.troubles = path, START_S, {}, []
        self.gaps = []
        monkeypatch.setattr(clock, "steady_s", lambda: self.now_s)
        monkeypatch.setattr(clock, "wall_us", lambda: self.now_s * 10**6)
        path.mkdir()

    def start(self, lab=False, tags=(), **settings):
        seen = json.loads(json.dumps(self.seen))
        settings = (LabFolder if lab else Folder).model_construct(path=self.path, **settings)
        self.folder = (
            LabExports("r1", settings, ["y"], seen) if lab else SpectraFolder("r", settings, tags, seen)
        )

    def write(self, name, text, age_s=0):
        (self.path / name).write_text(text)
        for path in (self.path / name, self.path):
            os.utime(path, (self.now_s - age_s * (path != self.path),) * 2)

    def wait(self, seconds=6):
        events = []
        for _ in range(seconds // 3):
            self.now_s += 3
            news = self.folder.poll()
            self.seen = {n: mark for n, mark in (self.seen | news.marks).items() if n not in news.gone}
            self.troubles += [(t.kind, t.problem) for t in news.delivery.troubles]
            self.gaps += news.delivery.gaps
            events += news.delivery.readings + news.delivery.lab_values
        return events


@pytest.fixture
def plant(tmp_path, monkeypatch):
    return Plant(tmp_path / "in", monkeypatch)


def spectrum(first):
    return f"900,902,904\n{first},2,3\n"


def firsts(readings):
    return [reading.spectrum[0] for reading in readings]


def test_each_file_is_read_once_even_across_a_restart_and_is_left_alone(plant):
    plant.write("old.csv", spectrum(1), age_s=300)
    plant.start()
    (old,) = plant.wait()
    plant.write("new.csv", spectrum(2))
    for name in ("~$new.csv", ".hidden.csv", "next.csv.tmp", "run.log"):
        plant.write(name, spectrum(9))
    (new,) = plant.wait(30)
    assert (old.time_us, old.status) == ((START_S - 300) * 10**6, Status.BACKFILLED)
    assert (new.time_us, new.status, new.spectrum.tolist()) == ((START_S + 6) * 10**6, 0, [2, 2, 3])
    assert new.axis is old.axis
    plant.start()
    plant.write("new.csv", spectrum(2))  # only touched
    assert plant.wait(30) == []
    assert (len(list(plant.path.iterdir())), plant.troubles) == (6, [])


def test_a_file_is_not_read_while_it_is_written(plant):
    plant.start()
    whole = "900,902,904\n1,2,3.125\n"
    for size in (5, 12, 16, 19):
        plant.write("a.csv", whole[:size])
        assert plant.wait(9) == []
    plant.write("a.csv", whole)
    assert [reading.spectrum.tolist() for reading in plant.wait()] == [[1, 2, 3.125]]
    plant.write("b.csv", whole.strip())
    assert len(plant.wait(18)) == 1
    assert plant.troubles == []


def test_a_pause_between_lines_gives_no_short_spectrum(plant):
    lines = [f"{900 + 2 * n},0.{n + 1}\n" for n in range(20)]
    plant.start()
    plant.write("a.csv", "".join(lines))
    plant.wait()
    plant.write("b.csv", "".join(lines[:12]))
    assert plant.wait(9) == []
    plant.write("b.csv", "".join(lines))
    assert [len(reading.spectrum) for reading in plant.wait()] == [20]


def test_a_file_that_never_rests_is_reported(plant):
    plant.start()
    for number in range(50):
        plant.write("a.csv", spectrum(number))
        assert plant.wait(3) == []
    assert firsts(plant.wait()) == [49]
    assert [problem and "never stays unchanged" in problem for _, problem in plant.troubles] == [True, None]


def test_an_overwritten_file_and_files_of_the_same_moment_are_all_readings(plant):
    plant.start()
    plant.write("latest.csv", spectrum(1))
    plant.write("other.csv", spectrum(2))
    readings = plant.wait()
    plant.write("latest.csv", spectrum(3))
    readings += plant.wait()
    assert firsts(readings) == [1, 2, 3]
    assert len({reading.time_us for reading in readings}) == 3
    assert not any(reading.status for reading in readings)


def test_a_growing_table_gives_only_its_new_rows_with_their_tags(plant):
    plant.start(tags=["temp"], time_zone="Europe/Berlin")
    table = "time,Temp,900,902\n14.03.2026 10:59:50,20.5,1,2\n"
    plant.write("day.csv", table)
    readings = plant.wait()
    plant.start(tags=["temp"], time_zone="Europe/Berlin")
    plant.write("day.csv", table + "14.03.2026 11:00:05,21.5,3,4\n")
    readings += plant.wait()
    assert [(r.time_us // 10**6 - START_S, r.tags, r.status) for r in readings] == [
        (-10, (20.5,), 0),
        (5, (21.5,), 0),
    ]


def test_the_files_own_time_settles_the_repeated_hour(plant):
    plant.now_s = second = int(datetime(2026, 10, 25, 1, 30, tzinfo=UTC).timestamp())
    plant.start(time_zone="Europe/Berlin")
    plant.write("a.csv", "time,900,902\n2026-10-25 02:30:00,1,2\n")
    assert [reading.time_us for reading in plant.wait()] == [second * 10**6]


def test_a_damaged_spectrum_is_reported_once_until_a_later_one_is_read(plant):
    plant.start()
    plant.write("bad.csv", "900,902,904\n1,2\n")
    assert plant.wait(90) == []
    plant.write("good.csv", spectrum(1))
    assert firsts(plant.wait(90)) == [1]
    assert [(kind, problem and "bad.csv, line 2" in problem) for kind, problem in plant.troubles] == [
        ("node", True),
        ("node", None),
    ]


def test_a_time_in_the_future_is_a_fault_and_blocks_no_later_reading(plant):
    plant.start(time_zone="UTC")
    plant.write("a.csv", "time,900,902\n2026-03-14 11:00,1,2\n")
    assert plant.wait(30) == []
    assert "time_zone" in plant.troubles[0][1]
    plant.write("b.csv", spectrum(1))
    assert [reading.status for reading in plant.wait()] == [0]


def test_a_share_that_goes_away_is_reported_and_not_read_again(plant):
    plant.start()
    plant.write("a.csv", spectrum(1))
    plant.write("b.csv", spectrum(2))
    assert len(plant.wait()) == 2
    away = plant.path.rename(plant.path.with_name("away"))
    plant.wait(30)
    plant.path.mkdir()  # the bare mount point
    plant.wait(30)
    away.replace(plant.path)
    assert plant.wait(30) == []
    assert [problem and "can't be read" in problem for _, problem in plant.troubles] == [True, None]
    (plant.path / "a.csv").unlink()
    plant.wait()
    assert list(plant.seen) == ["b.csv"]


def test_a_live_spectrum_does_not_wait_for_a_backlog(plant):
    for number in range(2100):
        plant.write(f"{number}.csv", spectrum(number), age_s=9000 - number)
    plant.write("live.csv", spectrum(-1))
    plant.start()
    first = plant.wait()
    assert len(first) < 2101
    assert [(reading.spectrum[0], reading.status) for reading in first[:2]] == [
        (-1, 0),
        (0, Status.BACKFILLED),
    ]
    assert sorted(firsts(first + plant.wait())) == list(range(-1, 2100))


def test_a_quiet_poll_looks_at_few_of_many_files(plant, monkeypatch):
    for number in range(3000):
        plant.write(f"{number}.csv", "")
        plant.seen[f"{number}.csv"] = [0, START_S * 10**9, number, 0]
    plant.start()
    plant.wait(9)
    calls, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **more: calls.append(path) or stat(path, **more))
    monkeypatch.setattr(os, "listdir", None)
    plant.wait(3)
    assert 0 < len(calls) < 700


def test_lab_values_are_reported_when_their_file_was_saved_unless_it_says_when(plant):
    plant.start(lab=True, pattern="*.lims", time_zone="UTC")
    plant.write(
        "a.LIMS", "timestamp,reported,y\n2026-03-14 08:00,,1.5\n2026-03-14 07:00,2026-03-14 09:00,2.5\n"
    )
    plant.write("other.csv", "timestamp,y\n2026-03-14 08:30,9\n")
    assert [(v.value, v.reported_us // 10**6 - START_S) for v in plant.wait()] == [(1.5, 0), (2.5, -3600)]


def test_a_faulty_export_stands_as_a_trouble_until_it_is_mended(plant):
    plant.start(lab=True, time_zone="UTC")
    plant.write("a.csv", "timestamp,y\n2026-03-14,1.5\n")
    plant.wait(30)
    plant.write("b.csv", "timestamp,y\n2026-03-14 08:30,2.5\n")
    assert [v.value for v in plant.wait(30)] == [2.5]
    ((kind, problem),) = plant.troubles
    assert kind == "lab_source" and "no times of day" in problem
    plant.write("a.csv", "timestamp,y\n2026-03-14 08:00,1.5\n")
    assert [v.value for v in plant.wait()] == [1.5]
    assert plant.troubles[1:] == [("lab_source", None)]


def test_rows_that_come_late_or_share_a_time_are_each_read_once(plant):
    plant.start()
    table, found = "time,900,902\n", []
    for number, clock_time in enumerate(["09:59:50", "09:59:50", "09:59:20", "10:00:10"]):
        table += f"2026-03-14T{clock_time}Z,{number},2\n"
        plant.write("day.csv", table)
        found += plant.wait()
    plant.write("copy.csv", table)
    assert plant.wait() == []
    assert [(r.spectrum[0], r.status) for r in found] == [(0, 0), (1, 0), (2, Status.BACKFILLED), (3, 0)]
    assert len({reading.time_us for reading in found}) == 4


def test_a_file_overwritten_within_its_second_is_another_reading_also_after_a_restart(plant):
    found = []
    for number in (1, 2, 2):
        plant.start()
        plant.write("latest.csv", f"time,900,902\n2026-03-14T10:00:00Z,{number},2\n")
        found += plant.wait()
    assert firsts(found) == [1, 2]


def test_files_that_were_damaged_removed_or_overwritten_unread_leave_one_gap_each(plant):
    plant.start()
    plant.write("a.csv", spectrum(1))
    plant.wait()
    plant.write("damaged.csv", "900,902,904\n1,2\n")
    plant.wait(30)
    plant.write("b.csv", spectrum(2))
    plant.wait()
    plant.write("removed.csv", spectrum(3))
    plant.write("renamed.csv", spectrum(40))
    plant.wait(3)
    (plant.path / "removed.csv").unlink()
    (plant.path / "renamed.csv").rename(plant.path / "c.csv")
    assert firsts(plant.wait()) == [40]
    for number in (5, 6):
        plant.write("a.csv", spectrum(number))
        plant.wait(3)
    assert firsts(plant.wait()) == [6]
    plant.start()
    plant.wait(30)
    plant.write("d.csv", spectrum(7))
    assert firsts(plant.wait()) == [7]
    assert [gap.reason for gap in plant.gaps] == [
        "damaged.csv could not be read",
        "removed.csv was removed unread",
        "a.csv was overwritten unread",
    ]


@pytest.mark.parametrize(("settings", "status"), [({}, Status.BACKFILLED), ({"max_delay_s": 900}, 0)])
def test_files_that_take_long_to_arrive_are_live_only_if_the_folder_says_so(plant, settings, status):
    plant.start(**settings)
    plant.wait()
    plant.write("a.csv", spectrum(1), age_s=600)
    assert [reading.status for reading in plant.wait()] == [status]
    plant.write("b.csv", spectrum(2))
    assert [reading.status for reading in plant.wait()] == [0]
    assert [problem and "max_delay_s" in problem for _, problem in plant.troubles] == [True, None] * bool(
        status
    )


def test_a_wild_time_of_change_costs_one_reading(plant):
    plant.start()
    plant.write("a.csv", spectrum(1), age_s=-(10**8))
    assert plant.wait(30) == []
    plant.write("b.csv", spectrum(2))
    assert [reading.status for reading in plant.wait()] == [0]
    assert (plant.troubles[-1], len(plant.gaps)) == (("node", None), 1)


def test_an_export_read_again_under_other_settings_gives_only_what_it_had_not_said(plant):
    plant.start(lab=True, only={"kind": ("a",)})
    plant.write("a.csv", "timestamp,kind,y\n2026-03-14T08:00Z,a,1.5\n2026-03-14T09:00Z,b,2.5\n")
    assert [v.value for v in plant.wait()] == [1.5]
    os.utime(plant.path / "a.csv", (plant.now_s,) * 2)
    assert plant.wait() == []
    plant.start(lab=True, ignore_column=("kind",))
    assert [(v.value, v.reported_us) for v in plant.wait()] == [(2.5, START_S * 10**6)]


def test_marks_of_the_first_release_still_tell_what_was_read(plant):
    export = "timestamp,y\n2026-03-14T08:00Z,1.5\n"
    plant.write("a.csv", export, age_s=3600)
    plant.seen["a.csv"] = [len(export), (START_S - 3600) * 10**9]
    plant.start(lab=True)
    plant.write("copy.csv", export)
    assert plant.wait() == []
    plant.write("a.csv", export + "2026-03-14T09:30Z,2.5\n")
    assert [(v.value, v.reported_us // 10**6 - START_S) for v in plant.wait()] == [(1.5, -3600), (2.5, 6)]


def test_a_table_that_the_first_release_had_begun_is_read_on(plant):
    table = "time,900,902\n2026-03-14T09:59:40Z,1,2\n2026-03-14T09:59:50Z,3,4\n"
    checksum = zlib.crc32(struct.pack("4d", 1, 2, 3, 4))
    plant.seen["day.csv"] = [len(table), (START_S - 9) * 10**9, (START_S - 10) * 10**6, checksum]
    plant.write("day.csv", table + "2026-03-14T10:00:00Z,5,6\n")
    plant.start()
    assert firsts(plant.wait()) == [5]


def test_a_copy_of_an_old_spectrum_is_skipped_but_a_frozen_analyzer_s_repeats_are_not(plant):
    found = []
    for name, first in enumerate([1, 2, 1, 3, 3, 3, 2]):
        if name in (0, 5):
            plant.start()
        plant.write(f"{name}.csv", spectrum(first))
        found += plant.wait()
    assert [(one.spectrum[0], one.status) for one in found] == [(1, 0), (2, 0), (3, 0), (3, 0), (3, 0)]


LONG = "sample,sampled,test,result,status\n"
FINAL = "L1,2026-03-14T08:00Z,y,11,final\n"


def said(values):
    return [((v.sampled_us // 10**6 - START_S) // 3600 + 10, v.withdrawn or v.value) for v in values]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (FINAL.replace("final", "pending"), [(8, True)]),
        (FINAL.replace("11", ""), [(8, True)]),
        (FINAL.replace("08:", "07:"), [(7, 11), (8, True)]),
        (FINAL + "L1,2026-03-14T08:00Z,y,,pending\nL2,,y,,pending\n", []),
        ("L2,2026-03-14T09:00Z,y,11,final\n", [(9, 11)]),
        ("L1,2026-03-14T09:00Z,y,12,final\n", [(9, 12)]),
        ("L1,2026-03-14T09:00Z,y,,pending\n", []),
    ],
    ids=["pending", "blanked", "other time", "retest", "rolled on", "id used again", "and pending"],
)
def test_an_export_withdraws_what_it_takes_back(plant, rows, expected):
    plant.start(lab=True)
    plant.write("a.csv", LONG + FINAL)
    (first,) = plant.wait()
    plant.start(lab=True)
    plant.write("a.csv", LONG + rows)
    news = plant.wait()
    assert (said(news), plant.troubles) == (expected, [])
    assert all(one.reported_us > first.reported_us for one in news)


def test_a_blanked_result_with_no_id_is_withdrawn_until_it_is_back(plant):
    plant.start(lab=True)
    found = []
    for cells in ("2026-03-14T09:00Z,11", ",", "2026-03-14T09:30Z,11"):
        plant.write("a.csv", f"sampled,reported,y,z\n2026-03-14T08:00Z,{cells},0.5\n")
        found += plant.wait()
    assert said(found) == [(8, 11), (8, True), (8, 11)]
    assert found[0].reported_us < found[1].reported_us < found[2].reported_us


@pytest.mark.parametrize(
    ("text", "settings", "values", "problem"),
    [
        (LONG + FINAL.replace(",y,", ",Y HPLC,"), {}, 0, "only for: Y HPLC"),
        (LONG + FINAL.replace(",y,", ",Y HPLC,"), {"only": {"test": ("y",)}}, 0, None),
        (LONG + FINAL.replace(",y,", ",yield,"), {}, 0, None),
        ("R2 results\n\n" + LONG + FINAL, {}, 0, "another sample point"),
        ("R-01 results, run 2\n\n" + LONG + FINAL, {}, 1, None),
        ("in,out,y\n2026-03-14T08:00Z,2026-03-14T09:00Z,1.5\n", {}, 0, "time_column ="),
        ("in,out,y\n2026-03-14T08:00Z,2026-03-14T09:00Z,1.5\n", {"time_column": "in"}, 1, None),
    ],
)
def test_an_export_that_seems_misnamed_is_a_trouble(plant, text, settings, values, problem):
    plant.start(lab=True, **settings)
    plant.write("a.csv", text)
    assert len(plant.wait(30)) == values
    assert [problem in told for _, told in plant.troubles] == [True] * bool(problem)
