import subprocess
from datetime import UTC, datetime

import pytest
import yaml

from tests.support.parts import program
from tests.support.prometheus import FILES, alertmanager
from tests.support.site import until


def output(name, *arguments):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, cwd=FILES)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def test_promtool_accepts_the_configuration():
    assert "SUCCESS" in output("promtool", "check", "config", "--lint-fatal", "prometheus.yml")


def test_the_rules_pass_their_unit_tests():
    assert "SUCCESS" in output("promtool", "test", "rules", "rules_test.yml")


def test_every_rule_fires_in_a_unit_test():
    groups = yaml.safe_load((FILES / "rules.yml").read_text())["groups"]
    tests = yaml.safe_load((FILES / "rules_test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", ())]
    fired = {case["alertname"] for case in cases if case.get("exp_alerts")}
    assert fired == {rule["alert"] for group in groups for rule in group["rules"]}


@pytest.mark.parametrize(("severity", "receiver"), [("critical", "control-room"), ("warning", "engineers")])
def test_alertmanager_routes_by_severity(severity, receiver):
    arguments = "config", "routes", "test", "--config.file=alertmanager.yml", f"severity={severity}"
    assert output("amtool", *arguments) == receiver


def test_a_dead_monitors_alarm_is_not_announced_as_resolved(tmp_path):
    with alertmanager(tmp_path / "alertmanager") as (address, delivered):

        def send(name, instance, *options):
            labels = f"alertname={name}", f"instance={instance}"
            output("amtool", f"--alertmanager.url=http://{address}", "alert", "add", *labels, *options)

        def told(name, instance, status):
            wanted = {"alertname": name, "instance": instance}
            return any((one["labels"], one["status"]) == (wanted, status) for one in delivered)

        began = "--start=2020-01-01T00:00:00Z"
        for instance in "dead", "alive":
            send("PatAlarm", instance, began)
            until(lambda instance=instance: told("PatAlarm", instance, "firing"))
        send("PatMonitorDown", "dead")
        until(lambda: told("PatMonitorDown", "dead", "firing"))
        ended = f"--end={datetime.now(UTC).isoformat()}"
        for instance in "dead", "alive":
            send("PatAlarm", instance, began, ended)
        until(lambda: told("PatAlarm", "alive", "resolved"))
        send("Later", "dead")  # its group has been sent again by the time that this arrives
        until(lambda: told("Later", "dead", "firing"))
        assert not told("PatAlarm", "dead", "resolved")
