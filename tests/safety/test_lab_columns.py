"""A column that could change what a lab row means is understood, or the user is asked."""

import csv
import io

import numpy as np
import pytest
from click.testing import CliRunner

from pat_monitor import save_calibration
from pat_monitor.cli import group
from pat_monitor.errors import InputError
from tests.support.site import AXIS, spectrum, toy_calibration

HEADER = ",".join(f"{point:g}" for point in AXIS)


def run(*arguments):
    """Return what a command prints, and its refusal if there is one."""
    result = CliRunner().invoke(group, [str(one) for one in arguments])
    assert result.exception is None or isinstance(result.exception, InputError | SystemExit), result.exception
    return result.stdout, f"{result.exception} {result.stderr}" if result.exit_code else None


@pytest.fixture
def replay(tmp_path):
    """Replay a steady assay of 10. The lab table has `rows` in turn, an hour apart. Gives the last result."""
    random = np.random.default_rng(0)
    save_calibration(toy_calibration(), tmp_path / "assay.patcal")
    lines = [
        f"2026-03-14T{n // 6:02}:{n % 6}0Z," + ",".join(map(str, spectrum(10.0, random))) for n in range(84)
    ]
    (tmp_path / "spectra.csv").write_text("\n".join([f"timestamp,{HEADER}", *lines, ""]))

    def replay(header, rows, *options):
        rows = [f"2026-03-14T{n + 1:02}:00Z,{row.format(n=n)}" for n, row in enumerate(rows)]
        (tmp_path / "lab.csv").write_text("\n".join([f"sampled,{header}", *rows, ""]))
        files = tmp_path / "assay.patcal", tmp_path / "spectra.csv", "--lab", tmp_path / "lab.csv"
        printed, refusal = run("replay", *files, *options)
        return refusal or float(list(csv.DictReader(io.StringIO(printed)))[-1]["assay"])

    return replay


@pytest.mark.parametrize(
    ("header", "own", "foreign", "only"),
    [
        ("Plant area,test,result", "North,assay,10.0", "South,assay,13.0", "Plant area=north"),
        ("Kind,assay", "Routine,10.0", "Standard,13.0", "Kind=Routine"),
        ("Line,assay", "1,10.0", "2,13.0", "Line=1"),
        ("Remark,assay", ",10.0", "U,13.0", "Remark="),
        ("Remark,test,result", ",assay,10.0", "J,assay,13.0", "Remark="),
        ("Dilution,test,result", "1.0,assay,10.0", "2.5,assay,13.0", "Dilution=1.0"),
        ("Analysis,component,result", "HPLC,assay,10.0", "NIR,assay,13.0", "Analysis=HPLC"),
        ("Status,assay", "Approved,10.0", "Suspect,13.0", "Status=Approved"),
        ("Sample,assay", "L{n},10.0", "STD-{n},13.0", "Sample=L*"),
        ("Sample,assay", "40{n},10.0", "Blindwert {n},13.0", "Sample=[0-9]*"),
        ("Sample,assay", "R1,10.0", "R2,13.0", "Sample=R1"),
    ],
)
def test_foreign_rows_are_not_learned_and_the_refusal_says_what_to_add(replay, header, own, foreign, only):
    rows, column = [own] * 3 + [foreign] * 8, only.partition("=")[0]
    refusal = str(replay(header, rows))
    assert all(part in refusal for part in (f"{column}=VALUE", "--only", "--ignore-column", "ignore_column"))
    assert replay(header, rows, "--only", only) == pytest.approx(10, abs=0.15)
    assert replay(header, rows, "--ignore-column", column) > 12


@pytest.mark.parametrize(
    ("header", "row"),
    [("Kind,assay", "Standard,13.0"), ("Sample,assay", "Blank,13.0"), ("Id,assay", "QC7,13.0")],
)
def test_a_table_of_one_row_is_asked_about_too(replay, header, row):
    assert "--only" in str(replay(header, [row]))


def test_the_sample_point_is_found_in_a_column_of_any_name(replay):
    rows = ["Reactor 1,assay,10.0"] * 3 + ["Reactor 2,assay,13.0"] * 8
    for header in ("SITE LOCATION,component,result", "Entnahmestelle,component,result"):
        assert "Reactor 2" in str(replay(header, rows))
        assert replay(header, rows, "--sample-point", "Reactor 1") == pytest.approx(10, abs=0.15)
    assert "--sample-point" in str(replay(header, rows[:3], "--only", "Entnahmestelle=Reaktor 1"))


@pytest.mark.parametrize(
    ("header", "cells"), [("Remark,MDL", "U,12.0"), ("Code", "ND"), ("Detection limit", "12.0")]
)
def test_a_detection_limit_that_stands_as_the_result_is_not_learned(replay, header, cells):
    assert replay(f"test,result,{header}", [f"assay,12.0,{cells}"] * 8) == pytest.approx(10, abs=0.15)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Sample,assay,water,Viscosity (cP),iron,Comment", "PX-10{n},11.0,0.{n},1200,<0.05,"),
        ("Received,Analyst,Status,assay,Unit", "2026-03-14 13:00,JS,Final,11.0,%"),
        ("Location,test,result,Remark,MDL", "Reactor 1,assay,11.0,,0.5"),
    ],
)
def test_columns_that_change_nothing_need_no_option(replay, header, row):
    assert replay(header, [row] * 11) == pytest.approx(11, abs=0.2)


def test_the_monitors_own_export_is_read_without_its_withdrawn_values(replay):
    header = "sample_id,property,value,unit,source,outcome,reason,moving,reading,frozen,corrected,weight"
    rows = ["QC{n},assay,11.0,%,ada,used,,no,,10.0,10.5,1.0,assay,c1f"] * 6
    rows += ["QC{n},assay,14.0,%,a.csv,held,withdrawn,no,,,,,assay,c1f"] * 5
    assert replay(f"{header},calibration,calibration_id", rows) == pytest.approx(11, abs=0.2)


def test_references_in_long_form_are_judged_alike(tmp_path):
    table = tmp_path / "references.csv"
    table.write_text("sample,site,test,result,remark\nA1,X,assay,10.5,\nA2,Y,assay,12.0,U\n")
    assert "A2,<12.0" in run("convert", table)[0]
    table.write_text("sample,test,result,remark\nA1,assay,10.5,\nA2,assay,12.0,spilled\n")
    assert "--ignore-column remark" in str(run("convert", table)[1])
    printed, _ = run("convert", table, "--only", "remark=")
    assert "10.5" in printed and "12" not in printed
