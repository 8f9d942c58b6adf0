"""node-opcua, an independent OPC UA server, for tests and benchmarks. node_server.js lists its options.

with NodeServer(streams=2, rate=10, csv=path, history=1000) as server:
    node("Stream0.Spectrum"), server.url
    server.set("Lab.Assay", 4.2)  # makes the node if need be
    server.set("Out", 0.0, writable=True), server.writes("Out")
    server.restart(shift_namespace=True)
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.parts import free_port, missing, program

HOME = Path.home() / ".cache" / "pat-monitor-node-opcua"
NAMESPACE = "urn:pat-monitor:test"


def node(name):
    """A node's id, as a configuration spells it."""
    return f"nsu={NAMESPACE};s={name}"


def value(name, content, type="Double", **settings):
    """One change for `NodeServer.set_all`.

    Settings: status, time_ms; and for a new node writable, access, history, parent and browse_name.
    """
    return {"name": name, "value": content, "type": type, **settings}


class NodeServer:
    def __init__(self, port=None, **options):
        self.port = port or free_port()
        self.url = f"opc.tcp://127.0.0.1:{self.port}"
        self.epoch_ms = int(time.time() * 1000)
        self._folder = tempfile.TemporaryDirectory(prefix="node-server-")
        self._options = {"port": self.port, "pki": self._folder.name, "epoch": self.epoch_ms, **options}
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def start(self, **options):
        if not (HOME / "node_modules" / "node-opcua").exists():
            missing(f"node-opcua is not installed; run: npm install --prefix {HOME} node-opcua@2.169.0")
        command = [program("node"), str(Path(__file__).with_suffix(".js"))]
        for name, setting in (self._options | options).items():
            command += [f"--{name.replace('_', '-')}" + ("" if setting is True else f"={setting}")] * (
                setting is not False
            )
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"NODE_PATH": str(HOME / "node_modules")},
        )
        self._answer()

    def stop(self):
        """As in a power cut: no client is told."""
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def restart(self, **options):
        self.stop()
        self.start(**options)

    def _answer(self):
        said = []
        for line in self._process.stdout:
            if line.startswith("ANSWER "):
                return json.loads(line.removeprefix("ANSWER "))
            if line.startswith("FAILED "):
                raise RuntimeError(json.loads(line.removeprefix("FAILED ")))
            said.append(line)
        raise RuntimeError("node_server.js ended: " + "".join(said))

    def ask(self, command, argument=None):
        print(json.dumps([command, argument]), file=self._process.stdin, flush=True)
        return self._answer()

    def set(self, name, content, type="Double", **settings):
        self.set_all(value(name, content, type, **settings))

    def set_all(self, *values):
        self.ask("set", values)

    def quirk(self, name, **quirk):
        """Set how a node takes writes, in place of its earlier quirks.

        refuses_good, refuses_status and refuses_timestamp name the answer; drops_status is a flag.
        """
        self.ask("quirk", {"name": name, **quirk})

    def writes(self, name):
        """What clients have written to a node, oldest first: dictionaries of value, type, status, time_ms."""
        return [write for write in self.ask("writes") if write["name"] == name]
