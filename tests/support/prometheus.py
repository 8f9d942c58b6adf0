"""Real Prometheus and Alertmanager, on the files in deploy/ with other ports and shorter times."""

import contextlib
import json
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.support.parts import ROOT, free_port, program
from tests.support.simulation import running

FILES = ROOT / "deploy" / "prometheus"


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as answer:
        return answer.read().decode()


def eventually(probe, what, seconds=90):
    """Return the first true thing that `probe` gives. A server that isn't up yet gives nothing."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if found := probe():
                return found
        time.sleep(0.1)
    raise AssertionError(f"waited {seconds} s for {what}")


@contextlib.contextmanager
def _serving(name, folder, settings, *flags):
    folder.mkdir()
    (folder / "settings.yml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_port()}"
    command = [program(name), "--config.file=settings.yml", f"--web.listen-address={address}", *flags]
    with (
        (folder / "log").open("w") as log,
        running(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT),
    ):
        eventually(lambda: get(f"http://{address}/-/ready"), f"{name}; see {log.name}")
        yield address


class Prometheus:
    def __init__(self, address):
        self._url = f"http://{address}/api/v1"

    def ask(self, path, **parameters):
        return json.loads(get(f"{self._url}/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def query(self, expression):
        """Return the labels and the value of each series."""
        found = self.ask("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]


@contextlib.contextmanager
def prometheus(folder, monitor_address, alertmanager_address):
    settings = yaml.safe_load((FILES / "prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["rule_files"] = [str(FILES / name) for name in settings["rule_files"]]
    settings["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager_address]}]
    settings["scrape_configs"][0]["static_configs"] = [{"targets": [monitor_address]}]
    flags = "--storage.tsdb.path=data", "--rules.alert.resend-delay=1s"
    with _serving("prometheus", folder, settings, *flags) as address:
        yield Prometheus(address)


@contextlib.contextmanager
def local_server(handle):
    """Serve HTTP on loopback. `handle` takes a request's body, and returns the answer's."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = handle(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def alertmanager(folder):
    """Yield its address, and the growing list of alerts that its webhooks have been sent."""
    delivered = []

    def receive(body):
        message = json.loads(body)
        delivered.extend(alert | {"receiver": message["receiver"]} for alert in message["alerts"])
        return ""

    with local_server(receive) as webhook:
        settings = yaml.safe_load((FILES / "alertmanager.yml").read_text())
        settings["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        for receiver in settings["receivers"]:
            for hook in receiver["webhook_configs"]:
                hook["url"] = f"http://{webhook}/"
        flags = "--storage.path=data", "--cluster.listen-address="
        with _serving("prometheus-alertmanager", folder, settings, *flags) as address:
            yield address, delivered
