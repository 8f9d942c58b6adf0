import pytest

from pat_monitor.errors import InputError
from pat_monitor.files.lab_tables import read_lab
from pat_monitor.files.read_options import ReadOptions

HOUR = 3_600_000_000
TEN = 1_773_482_400_000_000  # 2026-03-14 10:00 UTC


@pytest.fixture
def lab(tmp_path):
    def lab(content, sample_point=None, **options):
        (path := tmp_path / "lab.csv").write_text(content, encoding="utf-8")
        properties = ["glucose", "xylose"]
        return read_lab(
            path, ReadOptions(**options), stream="r1", properties=properties, sample_point=sample_point
        )

    return lab


@pytest.mark.parametrize(
    "content",
    [
        "timestamp,reported,Glucose (g/L),Xylose [g/L]\n"
        "2026-03-14T10:00Z,2026-03-14T12:00Z,12.5,<0.05\n2026-03-14T11:00Z,,13,\n",
        "Sample date;Sample time;Report date;Report time;glucose;Unit;xylose;Unit\n"
        "14.03.2026;10:00;14.03.2026;12:00;12,5;g/L;<0.05;g/L\n14.03.2026;11:00;;;13;g/L;pending;g/L\n",
        "LIMS export\n\nSample,Sampled,Test,Result,Units,Reported\n"
        "L1,3/14/2026 10:00,GLUCOSE,12.5,g/L,3/14/2026 12:00\nL1,3/14/2026 10:00,pH,7,,3/14/2026 12:00\n"
        "L1,3/14/2026 10:00,Xylose,<0.05,g/L,3/14/2026 12:00\nL2,3/14/2026 11:00,Glucose,13 g/L,,\n",
        "Collected\tAnalysis\tTest\tComponent\tQualifier\tValue\tUOM\tApproved\n"
        "14-Mar-26 10:00\tHPLC\tSugars\tGlucose\t\t12.5\tg/L\t14-Mar-26 12:00\n"
        "14-Mar-26 10:00\tHPLC\tSugars\tXylose\t<\t0.05\tg/L\t14-Mar-26 12:00\n"
        "14-Mar-26 11:00\tHPLC\tSugars\tGlucose\t=\t13\tg/L\t\n",
    ],
)
def test_wide_and_long_exports_give_the_same_values(lab, content):
    assert [(v.property, v.sampled_us, v.value, v.text, v.unit, v.reported_us) for v in lab(content)] == [
        ("glucose", TEN, 12.5, "", "g/L", TEN + 2 * HOUR),
        ("glucose", TEN + HOUR, 13.0, "", "g/L", None),
        ("xylose", TEN, None, "<0.05", "g/L", TEN + 2 * HOUR),
    ]


@pytest.mark.parametrize(
    "text", ["<0.05", "> 100", "≤1", "n.d.", "BLQ", "5-7", "ca. 5", "#DIV/0!", "inf", "10³"]
)
def test_what_is_not_one_number_is_kept_as_text(lab, text):
    values = lab(f"timestamp,glucose\n2026-03-14 10:00,{text}\n2026-03-14 11:00,1.5\n")
    assert [(v.value, v.text) for v in values] == [(None, text), (1.5, "")]


def test_another_sample_points_results_are_never_taken(lab):
    content = "time,Sample Point,glucose\n2026-03-14 10:00,Tank A,1.5\n2026-03-14 10:00,Tank B,2.5\n"
    assert [v.value for v in lab(content, "tank b")] == [2.5]
    assert [v.value for v in lab(content.replace("Tank A", "R1"))] == [1.5]
    with pytest.raises(InputError, match="several sample points"):
        lab(content)


def test_a_cancelled_result_is_withdrawn_unless_its_repeat_stands_beside_it(lab):
    content = "time,test,result,status\n2026-03-14 10:00,glucose,9.5,Cancelled\n"
    assert [v.withdrawn for v in lab(content)] == [True]
    assert [(v.value, v.withdrawn) for v in lab(content + "2026-03-14 10:00,glucose,1.5,OK\n")] == [
        (1.5, False)
    ]


def test_a_sample_from_the_repeated_hour_is_held_back_and_the_rest_are_used(lab):
    values = lab("time,glucose\n2026-10-25 02:30,1.5\n2026-10-25 06:00,2.5\n", time_zone="Europe/Berlin")
    assert [v.value for v in values] == [None, 2.5]
    assert "came twice" in values[0].text


def test_the_reported_times_help_to_settle_the_date_order(lab):
    (value,) = lab("sampled,reported,glucose\n03/12/2026 10:00,03/13/2026 08:00,1.5\n")
    assert value.sampled_us == TEN - 48 * HOUR


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,glucose\n0.5,1.5\n", "no column with the date and time"),
        ("timestamp,sugar\n2026-03-14 10:00,1.5\n", "no column glucose or xylose.*timestamp, sugar"),
        ("timestamp,glucose\n2026-03-14 10:00,1.5\n,2.5\n", "line 3: the time is missing"),
        ("timestamp;glucose\n2026-03-14 10:00;1,500\n", "line 2, 'glucose'.*--decimal"),
        ("timestamp,glucose\n2026-03-14 10:00,1,5\n", "line 2 has 3 cells"),
        ("timestamp,glucose\n2026-03-14 10:00,1.5\n2026-03-14 1", "line 3 has 1 cells"),
    ],
)
def test_a_faulty_export_is_refused_whole(lab, content, message):
    with pytest.raises(InputError, match=message):
        lab(content)


def test_advice_names_the_option_that_the_command_has_for_this_table(tmp_path):
    (path := tmp_path / "lab.csv").write_text("id,assay\nS1,1.5\n")
    with pytest.raises(InputError, match="state it with --lab-time-column"):
        read_lab(path, ReadOptions(flag_prefix="--lab-"), stream="reactor", properties=["assay"])
