import subprocess

import pytest
import yaml

from tests.support.parts import program
from tests.support.prometheus import FILES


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
