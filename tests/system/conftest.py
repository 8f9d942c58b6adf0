import numpy as np
import pytest

from pat_monitor import save_calibration
from pat_monitor.web.access import token_hash
from tests.support.node_server import NodeServer, node
from tests.support.parts import free_port
from tests.support.site import AXIS, spectrum, toy_calibration


class LiveSite:
    """node-opcua with the made-up spectra at 10 % assay, and a configuration for it."""

    token = "a-token-for-tests"

    def __init__(self, folder):
        self.folder, self.config, self.port = folder, folder / "monitor.toml", free_port()
        self.server = None
        random = np.random.default_rng(0)
        rows = [AXIS, *(spectrum(10.0, random) for _ in range(97))]
        np.savetxt(folder / "spectra.csv", rows, delimiter=",")
        for seed, name in enumerate(("assay", "other")):
            save_calibration(toy_calibration(seed), folder / f"{name}.patcal")

    def start(self, streams=1, settings="", top="", **options):
        """`settings` continue each stream's section."""
        self.server = NodeServer(csv=self.folder / "spectra.csv", streams=streams, **options)
        self.server.start()
        self.config.write_text(
            f'{top}\n[http]\nlisten = "127.0.0.1:{self.port}"\ntokens.ada = "{token_hash(self.token)}"\n'
            f'[servers.plant]\nurl = "{self.server.url}"\nsecurity = "none"\n'
            + "".join(self.stream(f"s{k}", k) + settings for k in range(streams))
        )

    @staticmethod
    def stream(name, k):
        return (
            f'\n[streams.{name}]\nserver = "plant"\ncalibrations = ["assay.patcal"]\n'
            f'spectrum = "{node(f"Stream{k}.Spectrum")}"\naxis = "{node(f"Stream{k}.Axis")}"\n'
        )

    def numbers(self, times_us, rate):
        """Each reading's number at the server."""
        return np.rint((np.array(times_us) - 1000 * self.server.epoch_ms) * rate / 1e6).astype(int)


@pytest.fixture
def live(tmp_path):
    site = LiveSite(tmp_path)
    yield site
    if site.server:
        site.server.__exit__()
