"""HTTP clients can't starve the monitor, and tokens don't cross a network in clear unasked."""

import http.client
import os
import resource
import socket
import ssl
from contextlib import ExitStack, closing

import numpy as np
import pytest

from pat_monitor import save_calibration
from pat_monitor.web.access import token_hash
from tests.support.parts import COMMAND, free_port, pat_monitor
from tests.support.simulation import running
from tests.support.site import AXIS, Scrape, spectrum, toy_calibration, until
from tests.web.test_access import TLS, write_identity

FILE_LIMIT = 128
TOKEN = f'tokens.ada = "{token_hash("ada-token")}"\n'


def write_site(folder, listen, http=""):
    (folder / "in").mkdir(exist_ok=True)
    save_calibration(toy_calibration(), folder / "assay.patcal")
    config = folder / "monitor.toml"
    config.write_text(
        f'[http]\nlisten = "{listen}"\n{http}\n'
        '[streams.s0]\nfolder.path = "in"\ncalibrations = ["assay.patcal"]\n'
    )
    return config


class Daemon:
    """The daemon on loopback, with a low limit on open files."""

    def __init__(self, stack, folder, *, tls):
        folder.mkdir()
        write_identity(folder)
        self.stack, self.folder, self.tls, self.port = stack, folder, tls, free_port()
        config = write_site(folder, f"127.0.0.1:{self.port}", TOKEN + TLS * tls)
        self.log = folder / "daemon.log"
        stack.enter_context(
            running(
                [*COMMAND, "run", config],
                stderr=stack.enter_context(self.log.open("w")),
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (FILE_LIMIT, FILE_LIMIT)),
            )
        )

    def client(self):
        if not self.tls:
            return http.client.HTTPConnection("127.0.0.1", self.port, timeout=8)
        context = ssl.create_default_context(cafile=self.folder / "tls.pem")
        context.check_hostname = False
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=8, context=context)

    def get(self, path):
        with closing(self.client()) as client:
            return ask(client, path)

    def connect(self, says=b""):
        connection = self.stack.enter_context(socket.create_connection(("127.0.0.1", self.port), timeout=30))
        connection.sendall(says)
        return connection


def ask(client, path):
    client.request("GET", path)
    return client.getresponse().read().decode()


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    with ExitStack() as stack:
        folder = tmp_path_factory.mktemp("http")
        both = [Daemon(stack, folder / name, tls=name == "tls") for name in ("plain", "tls")]
        for one in both:
            until(lambda one=one: one.get("/healthz"))
        yield both


def test_a_connection_that_asks_nothing_is_closed_and_one_in_use_is_kept(daemons):
    plain, tls = daemons
    with closing(plain.client()) as scraper:
        assert ask(scraper, "/healthz") == "ok\n"
        idle = [plain.connect(), plain.connect(b"GET /metrics HT"), tls.connect()]
        assert [connection.recv(1) for connection in idle] == [b""] * 3
        assert ask(scraper, "/healthz") == "ok\n"


def test_malformed_and_abandoned_requests_leave_no_traceback_in_the_log(daemons):
    plain, _ = daemons
    head = b"POST /api/v1/reset HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ada-token\r\n"
    abandoned = plain.connect(head + b"Content-Length: 100\r\n\r\n{")
    assert b" 400 " in plain.connect(b"GET / HTTP/1.1\r\nno colon\r\n\r\n").recv(100)
    abandoned.close()
    assert [plain.get("/healthz") for _ in range(3)] == ["ok\n"] * 3
    assert "Traceback" not in plain.log.read_text()


@pytest.mark.parametrize("which", [0, 1], ids=["plain", "tls"])
def test_more_idle_connections_than_files_stop_nothing_and_add_one_line_to_the_log(daemons, which):
    site = daemons[which]
    for _ in range(FILE_LIMIT + 30):
        site.connect()
    assert site.get("/healthz") == "ok\n"
    table = np.column_stack([AXIS, spectrum(10.0, np.random.default_rng(0))])
    np.savetxt(site.folder / "in" / "1.csv", table, delimiter=",")
    assert until(lambda: Scrape(site.get("/metrics"))("pat_prediction")) == pytest.approx(10, abs=0.1)
    log = site.log.read_text()
    assert log.count("at its limit") == 1 and len(log) < 2000, log


# `journal` reads the configuration and the state folder, and opens no socket.
@pytest.mark.parametrize("listen", ["0.0.0.0:9779", "[::]:9779", "monitor.example:9779"])
def test_tokens_off_loopback_without_tls_are_refused_with_what_to_add(tmp_path, listen):
    refusal = pat_monitor("journal", write_site(tmp_path, listen, TOKEN), check=False).stderr
    assert "tls_certificate" in refusal and 'security = "none"' in refusal


@pytest.mark.parametrize("http", [TOKEN + TLS, TOKEN + 'security = "none"', "read_without_token = true"])
def test_tls_or_a_written_choice_or_no_tokens_is_accepted_off_loopback(tmp_path, http):
    write_identity(tmp_path)
    done = pat_monitor("journal", write_site(tmp_path, "0.0.0.0:9779", http), check=False)
    assert "holds no stored data" in done.stderr


def test_no_security_beside_a_certificate_is_refused(tmp_path):
    write_identity(tmp_path)
    config = write_site(tmp_path, "0.0.0.0:9779", f'security = "none"\n{TLS}')
    assert "contradicts" in pat_monitor("journal", config, check=False).stderr


def test_a_command_sends_no_token_in_clear_to_an_address_not_known_as_loopback(tmp_path):
    # The resolver reads 127.1 as 127.0.0.1, but to the configuration it is a host's name like any other.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = write_site(tmp_path, f"127.1:{listener.getsockname()[1]}")
        environment = os.environ | {"PAT_MONITOR_TOKEN": "ada-token"}
        done = pat_monitor("status", config, check=False, env=environment, timeout=30)
        assert done.returncode == 1 and "unencrypted" in done.stderr
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
