from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from pat_monitor.errors import InputError
from pat_monitor.files.tables import ReadOptions, read_table, stream_table
from pat_monitor.files.times import parse_time

BERLIN = {"time_zone": "Europe/Berlin"}


def utc(*texts):
    return np.array(texts, "datetime64[us]").astype(int).tolist()


@pytest.fixture
def times(tmp_path):
    def times(*cells, header="Timestamp", **options):
        (path := tmp_path / "t.csv").write_text(
            "".join(f"{c};0,5\n" for c in (header, *cells)).replace("0,5", "y", 1)
        )
        return read_table(path, ReadOptions(**options)).times_us.tolist()

    return times


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T14:30:00Z",
        "2026-03-14 14:30",
        "2026-03-14 16:30:00.000+02:00",
        "2026-03-14 09:30:00 -0500",
        "2026-03-14 14:30:00 UTC",
        "2026-03-14 15:30 CET",
        "2026/3/14 14:30:00",
        "20260314T143000",
        "20260314143000",
        "14.03.2026 14:30",
        "14.3.26, 14:30:00",
        "14/03/2026 14:30",
        "14/03/26 14:30",
        "3/14/2026 2:30:00 PM",
        "03-14-2026 02:30 p.m.",
        "14-Mar-26 14:30:00",
        "14-MAR-2026 14:30:00,000",
        "14 March 2026 14:30",
        "14. März 2026 14:30 Uhr",
        "Saturday, March 14, 2026 2:30 PM",
        "46095,6041666667",
        "1773498600",
        "1773498600000",
    ],
)
def test_the_usual_spellings(times, text):
    assert times(text) == utc("2026-03-14T14:30")


def test_midnight_and_noon(times):
    cells = ("3/14/2026 12:05 AM", "3/14/2026 12:05 PM", "3/14/2026 24:00")
    assert times(*cells) == utc("2026-03-14T00:05", "2026-03-14T12:05", "2026-03-15")


@pytest.mark.parametrize(
    "header", ["Date;Time", "Datum;Uhrzeit", "Sample date;Sample time", "date;timestamp"]
)
def test_date_and_time_may_stand_apart(times, header):
    assert times("14.03.2026;14:30", header=header) == utc("2026-03-14T14:30")


def test_one_row_settles_the_order_for_its_column(times):
    assert times("03/04/2026", "13/04/2026") == utc("2026-04-03", "2026-04-13")
    assert times("03/04/2026", "03/14/2026") == utc("2026-03-04", "2026-03-14")
    assert times("03/04/2026", date_order="mdy") == utc("2026-03-04")
    assert times("03.04.2026") == utc("2026-04-03")


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (
            ["03/04/2026", "05/04/2026"],
            {},
            "line 2: 03/04/2026 may be 04 March 2026 or 03 April 2026.*--date-order",
        ),
        (["13/04/2026", "04/14/2026"], {}, "line 3: .*another order"),
        (["2026-04-03", "13/04/2026"], {}, "one format"),
        (["13/04/2026"], {"date_order": "mdy"}, "no such day"),
        (["2026-02-30 10:00"], {}, "no such day"),
        (["2026-03-14 10:00", ""], {}, "line 3: the time is missing"),
        (["2026-03-14 10:00Z", "2026-03-14 11:00"], {}, "line 3: .*--time-zone"),
        (["2026-03-14 10:00 IST"], {}, "--time-zone"),
        (["2026-03-14 10:00"], {"time_zone": "Berlin"}, "not a time zone"),
        (["2026-03-29 02:30"], BERLIN, "clocks went forward"),
        (["2026-10-25 01:30", "2026-10-25 02:30", "2026-10-25 03:30"], BERLIN, "line 3: .*--repeated-hour"),
    ],
)
def test_an_unclear_time_is_refused_with_the_cause(times, cells, options, message):
    with pytest.raises(InputError, match=message):
        times(*cells, **options)


@pytest.mark.parametrize("start", ["2026-03-28T22:00Z", "2026-10-24T22:00Z"])
@pytest.mark.parametrize("minutes", [10, 60])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_sorted_column_is_followed_through_a_change_of_the_clocks(times, start, minutes, direction):
    true = [datetime.fromisoformat(start) + timedelta(minutes=minutes * n) for n in range(30)][::direction]
    cells = [f"{time.astimezone(ZoneInfo('Europe/Berlin')):%d.%m.%Y %H:%M}" for time in true]
    assert times(*cells, **BERLIN) == [int(time.timestamp()) * 10**6 for time in true]


def test_the_repeated_hour_can_be_stated(times):
    assert times("2026-10-25 02:30", **BERLIN, repeated_hour="first") == utc("2026-10-25T00:30")
    assert times("2026-10-25 02:30", **BERLIN, repeated_hour="second") == utc("2026-10-25T01:30")
    assert times("2026-11-01 01:30 EST", time_zone="America/New_York") == utc("2026-11-01T06:30")
    assert [parse_time("2026-10-25 02:30", ReadOptions(time_zone="UTC+1"))] == utc("2026-10-25T01:30")


def test_a_stream_takes_the_date_order_from_rows_that_it_has_not_reached(tmp_path):
    true = [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=n) for n in range(18_000)]
    (path := tmp_path / "t.csv").write_text("time,y\n" + "".join(f"{t:%m/%d/%Y %H:%M},1\n" for t in true))
    blocks = [block.times_us for block in stream_table(path)]
    assert len(blocks) > 1
    assert np.concatenate(blocks).tolist() == [int(time.timestamp()) * 10**6 for time in true]


def test_dates_that_are_not_needed_stop_nothing(tmp_path):
    (path := tmp_path / "t.csv").write_text("date,y\n03/04/2026,1.5\n")
    assert read_table(path).column("y").tolist() == [1.5]
