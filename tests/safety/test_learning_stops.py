"""Learning never stops in silence, and what people undid stays undone."""

import shutil

import numpy as np
from pytest import approx

from tests.safety.sites import AUTOMATIC, Reactor


def test_a_run_of_lab_values_that_teach_nothing_raises_an_alarm(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.sample(10.0, 10.0, -9999.0, -9999.0)
        assert site.alarms() == set()
        site.sample(-9999.0)
        assert "lab_unused" in site.alarms()
        site.restart()
        site.measure()
        assert "lab_unused" in site.alarms()
        site.sample(10.0)
        assert site.alarms() == set()


def test_spectra_that_are_gone_before_the_lab_reports_raise_an_alarm(tmp_path):
    with Reactor(tmp_path, AUTOMATIC + "[retention]\nspectra_gb = 1e-6\n") as site:
        for _ in range(3):
            drawn_s = site.measure(15)
            site.measure(15)
            site.trim()
            site.export_arrives(drawn_s, 10.0)
        assert site.export("labs")["reason"].str.contains("no longer stored").all()
        assert "lab_unused" in site.alarms()


def test_an_export_that_echoes_a_withdrawn_node_value_does_not_bring_it_back(tmp_path):
    nodes = 'lab.opcua = { values = { assay = "s=assay" }, sampled_at = "s=drawn" }\n'
    with Reactor(tmp_path, AUTOMATIC + nodes) as site:
        site.write("time", None)
        site.write("value:assay", None)
        drawn_s = site.measure(5)
        site.measure(15)
        site.report(drawn_s, float(np.float32(11.04)))
        site.measure(2)
        site.enter(drawn_s, None)
        site.measure()
        site.export_arrives(drawn_s, 11.04)
        assert site.export("labs")["reason"].tolist() == ["withdrawn"]


def test_a_restored_backup_does_not_relearn_what_may_have_been_withdrawn_since(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        wrong_s = [site.measure(15) for _ in range(3)]
        site.measure(15)
        site.command("backup", tmp_path / "backup")
        saved_s = site.measure(5)
        for drawn_s in wrong_s:
            site.export_arrives(drawn_s, 13.0, saved_s=saved_s)
            site.enter(drawn_s, None)
        site.stop()
        shutil.rmtree(tmp_path / "state")
        (tmp_path / "backup").rename(tmp_path / "state")
        site.start()
        for drawn_s in wrong_s:  # the folder is read again
            site.export_arrives(drawn_s, 13.0, saved_s=saved_s)
        site.measure(3)
        assert site.trusted_value() == approx(10, abs=0.1)
        assert "store_restored" in site.alarms()
        site.enter(wrong_s[0], 13.0)
        site.sample(10.0)
        assert site.export("labs")["outcome"].tolist() == ["used", "held", "held", "used"]
