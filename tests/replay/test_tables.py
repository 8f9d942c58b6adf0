import re

import numpy as np
import pandas as pd
import pytest

from pat_monitor import save_calibration
from pat_monitor.acquisition.events import LabValue, Reading
from tests.replay.commands import command, refusal, said, table
from tests.support.parts import pat_monitor
from tests.support.site import AXIS, MINUTE_US, START_US, STREAM, Rig, spectrum, toy_calibration

STEP = 10  # minutes between readings
OFFSET = 0.5  # by which the analyzer reads low


def times(minutes):
    return pd.to_datetime(START_US + np.asarray(minutes) * MINUTE_US, unit="us").strftime("%Y-%m-%dT%H:%M:%S")


class Files:
    """Two days of a wandering process, with a lab value each hour that takes 25 minutes."""

    def __init__(self, folder):
        random, minutes = np.random.default_rng(5), np.arange(0, 48 * 60, STEP)
        self.folder, self.calibration, self.minutes = folder, folder / "assay.patcal", minutes
        self.truth = 10 + np.sin(minutes / 130) + 0.7 * np.sin(minutes / 47)
        self.spectra = pd.DataFrame([spectrum(assay - OFFSET, random) for assay in self.truth], columns=AXIS)
        self.spectra.insert(0, "timestamp", times(minutes))
        drawn, values = minutes[::6], self.truth[::6] + random.normal(0, 0.05, 48)
        self.lab = pd.DataFrame({"timestamp": times(drawn), "reported": times(drawn + 25), "assay": values})
        save_calibration(toy_calibration(), self.calibration)

    def arguments(self, file=None):
        self.spectra.to_csv(self.folder / "spectra.csv", index=False)
        self.lab.to_csv(self.folder / "lab.csv", index=False)
        file = file or self.calibration
        return "replay", file, self.folder / "spectra.csv", "--lab", self.folder / "lab.csv"

    def replay(self, *options, file=None):
        return command(*self.arguments(file), *options)

    def config(self, settings):
        (self.folder / "monitor.toml").write_text(STREAM + settings)
        return self.folder / "monitor.toml"


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def test_drift_is_corrected_and_the_summary_agrees_with_the_table(files):
    done = pat_monitor(*files.arguments())
    rows = table(done)
    assert list(rows) == [
        "timestamp", "assay", "assay_low", "assay_high", "assay_frozen", "q", "q_limit", "t2", "t2_limit",
        "leverage", "status",
    ]  # fmt: skip
    assert (rows["assay_frozen"] - files.truth).mean() == pytest.approx(-OFFSET, abs=0.05)
    assert np.abs(rows["assay"] - files.truth)[100:].max() < 0.15
    used = int(re.search(r"(\d+) used", done.stderr)[1])
    for kind, column in (("frozen", "assay_frozen"), ("corrected", "assay")):
        pairs, error = re.search(rf"{kind} +(\d+) +(\S+)", done.stderr).groups()
        expected = np.sqrt(np.mean((rows[column][::6].to_numpy() - files.lab["assay"]) ** 2))
        assert int(pairs) == used == 48 and float(error) == pytest.approx(expected, rel=0.01)
    assert "Warning" not in done.stderr and "no_data" not in done.stderr


def test_the_numbers_are_those_of_a_running_station(files):
    replayed = table(files.replay())
    with Rig(files.folder, 'lab.mode = "automatic"') as rig:
        for row, minute in enumerate(files.minutes.tolist()):
            rig.time_us = START_US + minute * MINUTE_US
            values = files.spectra.iloc[row, 1:].to_numpy(float)
            rig.deliver(readings=[Reading("reactor", rig.time_us, values, AXIS)])
            if minute % 60 == 20:
                drawn_us, value = rig.time_us - 20 * MINUTE_US, files.lab["assay"][minute // 60]
                rig.wait(300)
                rig.deliver(
                    lab_values=[
                        LabValue(stream="reactor", property="assay", sampled_us=drawn_us, value=value)
                    ]
                )
    stored = table(command("export", rig.config))
    pd.testing.assert_frame_equal(replayed, stored[replayed.columns], rtol=1e-9, atol=0)


def test_rows_keep_their_order_ids_and_repeated_times(files):
    files.spectra.insert(1, "sample_id", [f"s{row}" for row in range(len(files.spectra))])
    files.spectra.loc[100, "timestamp"] = files.spectra["timestamp"][99]
    files.spectra.loc[50, AXIS[3]] = np.nan
    in_order = table(files.replay())
    assert in_order["timestamp"][100] == in_order["timestamp"][99] and in_order["status"][50] == "not_finite"
    order = [*range(287, 149, -1), *range(150)]
    files.spectra = files.spectra.iloc[order]
    pd.testing.assert_frame_equal(table(files.replay()), in_order.iloc[order].reset_index(drop=True))


def test_a_named_method_gives_its_textbook_answer(files):
    rows = table(files.replay("--method", "bias", "--forgetting", 1))
    mean = (files.lab["assay"] - rows["assay_frozen"][::6].to_numpy()).mean()
    assert (rows["assay"] - rows["assay_frozen"]).iloc[-1] == pytest.approx(mean, rel=0.03)


def test_a_lag_is_noticed_and_can_be_stated(files):
    files.lab[["timestamp", "reported"]] = np.c_[
        times(files.minutes[::6] + 60), times(files.minutes[::6] + 85)
    ]
    assert "suit the readings of 1 h earlier" in files.replay().stderr
    done = files.replay("--lag", 3600, "--window", 60)
    assert "Warning" not in done.stderr and np.abs(table(done)["assay"] - files.truth)[100:].max() < 0.15


def test_a_wrong_time_zone_does_not_pass_quietly(files):
    right = table(files.replay())
    files.lab[["timestamp", "reported"]] = np.c_[
        times(files.minutes[::6] + 540), times(files.minutes[::6] + 565)
    ]
    assert "suit the readings of 9 h earlier" in files.replay().stderr
    pd.testing.assert_frame_equal(table(files.replay("--lab-time-zone", "Asia/Tokyo")), right)
    files.spectra = files.spectra[:40]
    warnings = files.replay().stderr
    assert "48 of 48 lab values have no reading near" in warnings and "Check the time zone" in warnings


def test_values_with_no_reported_time_can_be_delayed(files):
    right = table(files.replay())
    del files.lab["reported"]
    assert "flatters" in files.replay().stderr
    pd.testing.assert_frame_equal(table(files.replay("--lab-delay", 25 * 60)), right)


def test_held_back_values_are_counted_with_their_reasons(files):
    files.lab["assay"] = files.lab["assay"].astype(object)
    files.lab.loc[3, "assay"] = "<0.05"
    files.spectra.iloc[60, 1:] = spectrum(10, np.random.default_rng(0), contaminant=2)
    summary = said(files.replay().stderr)
    assert "46 used, 2 held back" in summary
    assert "assay 1 the lab gave '<0.05'" in summary and "assay 1 its reading is an outlier" in summary


def test_another_grid_needs_resampling(files):
    right, finer = table(files.replay()), np.linspace(995, 1395, 333)
    values = [np.interp(finer, AXIS, row) for row in files.spectra.iloc[:, 1:].to_numpy()]
    files.spectra = pd.DataFrame(values, columns=finer).assign(timestamp=times(files.minutes))
    assert "resampl" in refusal(*files.arguments())
    np.testing.assert_allclose(
        table(files.replay("--resample"))["assay_frozen"], right["assay_frozen"], atol=0.05
    )


def test_each_table_has_its_own_column_of_times(files):
    right = table(files.replay())
    files.spectra = files.spectra.rename(columns={"timestamp": "scan"})
    pd.testing.assert_frame_equal(table(files.replay("--time-column", "scan")), right)
    files.lab = files.lab.rename(columns={"timestamp": "tapped"})
    named = files.replay("--time-column", "scan", "--lab-time-column", "tapped")
    pd.testing.assert_frame_equal(table(named), right)


def test_the_files_of_a_folder_may_differ_in_their_axis(files):
    right, folder = table(files.replay()), files.folder / "days"
    folder.mkdir()
    files.spectra[:144].to_csv(folder / "1.csv", index=False)
    files.spectra[144:][["timestamp", *AXIS[::-1]]].to_csv(folder / "2.csv", index=False)
    found = table(command("replay", files.calibration, folder, "--lab", files.folder / "lab.csv"))
    pd.testing.assert_frame_equal(found[right.columns], right)


def test_a_configuration_brings_its_caps_and_alarms(files):
    config = files.config('lab.mode = "automatic"\nproperties.assay = { cap = 0.2, high = 10.8 }')
    done = files.replay(file=config)
    rows = table(done)
    assert (rows["assay"] - rows["assay_frozen"]).max() <= 0.2 + 1e-12
    assert "correction_held assay" in done.stderr and "spec_high assay" in done.stderr
    assert not (files.folder / "state").exists()


def test_a_batch_column_chooses_the_calibration(files):
    save_calibration(toy_calibration(1), files.folder / "other.patcal")
    config = files.config('batch = { node = "ns=2;s=Batch", calibrations.2 = ["other.patcal"] }')
    assert "a column named batch" in refusal(*files.arguments(config))
    files.spectra["batch"] = [1] * 100 + [2] * 188
    assert list(table(files.replay(file=config))["calibration"]) == ["assay"] * 100 + ["other"] * 188


def test_the_report_stands_alone_and_keeps_names_as_text(files):
    name = "<b>assay"
    save_calibration(toy_calibration(0, name), files.calibration)
    files.lab = files.lab.rename(columns={"assay": name})
    files.spectra.iloc[100:130, 1:] += spectrum(0, np.random.default_rng(0), solvent=0, contaminant=2)
    files.replay("--report", files.folder / "report.html")
    page = (files.folder / "report.html").read_text()
    assert page.count("<svg") == 7 and "residual assay" in page
    assert name not in page and "&lt;b&gt;assay" in page
    assert not re.search(r'(src|href)="(?!#|data:)', page)


def test_a_single_reading_has_a_report(files):
    files.spectra = files.spectra[:1]
    assert len(table(files.replay("--report", files.folder / "report.html"))) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "rls"], "needs forgetting"),
        (["--forgetting", "0.9"], "takes no forgetting"),
        (["--window", "-1"], "window"),
        (["--lag", "nan"], "lag"),
        (["--lab-delay", "nan"], "--lab-delay"),
        (["--lab-time-zone", "Mars/Olympus"], "Mars/Olympus"),
        (["--stream", "reactor"], "for a .toml"),
        (["--shadow"], "shadow_calibrations"),
        (["--from", "2031-01-01"], "no readings in that period"),
        (["--report", "/no/such/folder/report.html"], "doesn't exist"),
    ],
)
def test_bad_options_are_refused(files, options, message):
    assert message in refusal(*files.arguments(), *options)


def test_bad_tables_are_refused(files):
    assert "--lab" in refusal(*files.arguments()[:3])
    assert "needs a TABLE" in refusal(*files.arguments()[:2])
    assert "Choose a new name" in refusal(*files.arguments(), "-o", files.folder / "lab.csv")
    files.lab = files.lab.rename(columns={"assay": "density"})
    assert "assay" in refusal(*files.arguments())
    del files.spectra["timestamp"]
    assert "has no times" in refusal(*files.arguments())
