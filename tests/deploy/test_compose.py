import json
import os
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.support.parts import ROOT, missing

DEPLOY = ROOT / "deploy"


def compose_config(password):
    for command in ["docker", "compose"], ["docker-compose"]:
        if (
            shutil.which(command[0])
            and subprocess.run([*command, "version"], capture_output=True).returncode == 0
        ):
            return subprocess.run(
                [*command, "config", "--format", "json"],
                cwd=DEPLOY,
                env=os.environ | {"GRAFANA_PASSWORD": password},
                capture_output=True,
                text=True,
            )
    return missing("Docker Compose is not installed")


def settings(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def test_compose_accepts_it_and_its_parts_find_each_other():
    done = compose_config("a password")
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    mounts = {
        volume["target"]: Path(volume["source"])
        for service in services.values()
        for volume in service["volumes"]
        if volume["type"] == "bind"
    }
    assert all(source.exists() for source in mounts.values())
    [provider] = settings("grafana/provisioning/dashboards/pat-monitor.yml")["providers"]
    assert (mounts[provider["options"]["path"]] / "fleet.json").exists()

    [source] = settings("grafana/provisioning/datasources/pat-monitor.yml")["datasources"]
    assert (
        f"--web.listen-address={source['url'].removeprefix('http://')}" in services["prometheus"]["command"]
    )
    prometheus = settings("prometheus/prometheus.yml")
    [target] = prometheus["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"]
    assert f"--web.listen-address={target}" in services["alertmanager"]["command"]
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]


def test_grafana_gets_no_default_password():
    done = compose_config("")
    assert done.returncode != 0
    assert "choose a password" in done.stderr
