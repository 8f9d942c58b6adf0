"""`browse`, `certificate`, `trust`, and the visit that `check` pays to a server."""

import stat
import tomllib

import pytest
from click.testing import CliRunner

from pat_monitor.cli import group
from pat_monitor.config.site import Site
from pat_monitor.opcua import trust
from pat_monitor.opcua.nodes import ADI
from pat_monitor.opcua.probe import probe
from tests.opcua.rig import PASSWORD, replayed, server_at, streams_of
from tests.support.node_server import node, value
from tests.support.parts import free_port


def run(*arguments, typed=None, fails=False):
    result = CliRunner().invoke(group, list(map(str, arguments)), input=typed, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


@pytest.fixture
def config(server, tmp_path):
    path = tmp_path / "monitor.toml"
    path.write_text(
        f'[servers.plant]\nurl = "{server.url}"\n[streams.s]\nserver = "plant"\n'
        f'spectrum = "{node("Stream0.Spectrum")}"\ncalibrations = ["assay.patcal"]\n'
    )
    return path


def test_browse_prints_a_configuration_for_every_spectrum(server, name):
    odd = name('a "probe"; \\ \x1b')
    server.ask("adi", name("adi"))
    parent = name("adi") + ".ParameterSet"
    server.set_all(
        value(odd, [3, 1, 4, 1, 5, 9, 2, 6], "Float", browse_name=[None, "x\n[http]"]),
        value(name("scaled"), [2, 7] * 5, "Float", parent=parent, browse_name=[ADI, "ScaledData"]),
        value(name("raw"), [1, 7] * 5, "Float", parent=parent, browse_name=[ADI, "RawData"]),
    )
    printed = run("browse", server.url).stdout
    site = Site.model_validate(tomllib.loads(printed))
    assert (site.servers["plant"].url, site.servers["plant"].security) == (server.url, "encrypt")
    assert site.streams["stream1"].model_dump(include={"spectrum", "axis"}) == replayed(1)
    sources = {stream.spectrum or stream.adi for stream in site.streams.values()}
    assert {node(odd), node(name("adi"))} <= sources
    assert not {node("Stream0.Axis"), node(name("raw"))} & sources
    assert f'# counter = "{node("Stream0.Counter")}"' in printed and "\x1b" not in printed


def test_browse_logs_in_once_the_server_is_trusted(server, tmp_path):
    (tmp_path / "password").write_text(PASSWORD)
    login = "--user", "monitor", "--password-file", tmp_path / "password", "--state-dir", tmp_path
    assert "streams" not in run("browse", server.url, *login, typed="n\n", fails=True).stdout
    result = run("browse", server.url, *login, typed="y\n")
    assert "[streams.stream0]" in result.stdout and "battery" not in result.output


def test_browse_says_what_stopped_it(server):
    assert "connection refused" in run("browse", f"opc.tcp://127.0.0.1:{free_port()}", fails=True).stderr
    assert "not an OPC UA address" in run("browse", "http://127.0.0.1", fails=True).stderr
    assert "Stopped after 1 nodes" in run("browse", server.url, "--limit", 1, fails=True).stderr


def test_our_certificate_is_made_once_and_its_key_is_private(config):
    pki = config.parent / "state" / "pki"
    run("certificate", config)
    first = trust.read_certificate(pki / trust.CERTIFICATE)
    assert trust.fingerprint(first) in run("certificate", config).stdout
    assert stat.S_IMODE((pki / trust.KEY).stat().st_mode) == 0o600
    assert trust.fingerprint(first) not in run("certificate", config, "--renew").stdout


def test_trust_takes_a_server_only_with_its_fingerprint_or_a_yes(config):
    trusted = config.parent / "state" / "pki" / "trusted"
    shown = run("trust", config, "plant", typed="\n", fails=True).stderr
    fingerprint = shown.partition("SHA-256")[2].split()[0]
    assert "not the one given" in run("trust", config, "plant", "--fingerprint", "0" * 64, fails=True).stderr
    assert not trusted.exists()
    with_colons = ":".join(fingerprint[at : at + 2] for at in range(0, 64, 2)).upper()
    run("trust", config, "plant", "--fingerprint", with_colons)
    assert [trust.fingerprint(trust.read_certificate(path)) for path in trusted.iterdir()] == [fingerprint]
    assert "no server 'other'" in run("trust", config, "other", fails=True).stderr


async def test_a_probe_gives_a_reading_with_its_tags(server, tmp_path):
    streams = streams_of(
        s=replayed(tags={"n": node("Stream0.Counter")}), t={"tags": {"n": node("Stream1.Counter")}}
    )
    result = await probe("plant", server_at(server.url), streams, pki_dir=tmp_path)
    assert result.problems == []
    assert result.readings["s"].tags == (result.readings["s"].spectrum[0],)
    assert result.readings["t"].tags[0] >= 0
    assert server.ask("sessions") == 0


async def test_a_probe_lists_every_problem(server, tmp_path, name):
    server.set_all(value(name("short"), [1, 2]), value(name("fixed"), 0))
    lab = {"values": {"assay": node("Nothing")}, "sampled_at": node(name("fixed"))}
    streams = streams_of(
        a={"spectrum": node("Stream0.Counter"), "tags": {"t": "nsu=urn:other;s=T"}},
        b=replayed(axis=node(name("short")), lab={"mode": "off", "opcua": lab}),
        c=replayed(properties={"assay": {"write_node": node(name("fixed"))}}),
    )
    problems = (await probe("plant", server_at(server.url), streams, pki_dir=tmp_path)).problems
    expected = [
        ("a", "it holds a single number, not an array of numbers"),
        ("a", "the server has no namespace urn:other"),
        ("b", "it has 2 points, and the spectrum 50"),
        ("b", "the server has no such node"),
        ("b", "not a date and time"),
        ("c", "this login may not write it"),
    ]
    assert len(problems) == len(expected)
    for stream, words in expected:
        assert any(text.startswith(f"streams.{stream}:") and words in text for text in problems)
