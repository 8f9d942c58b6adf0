"""Small sites on the bench. The true assay is 10 by default, and the calibration's error 0.1."""

import numpy as np

from pat_monitor import save_calibration
from tests.safety.bench_site import BenchSite
from tests.support.site import spectrum, toy_calibration

STREAM = """
[streams.reactor]
server = "plant"
spectrum = "s=spectrum"
calibrations = ["assay.patcal"]
properties.assay = { write_node = "s=out", cap = 8.0 }
write.heartbeat_node = "s=beat"
"""
AUTOMATIC = 'lab.mode = "automatic"\n'


class Reactor(BenchSite):
    """A spectrum each minute. `settings` continue the stream's table."""

    def __init__(self, folder, settings="", stream=STREAM):
        if not (folder / "assay.patcal").exists():
            save_calibration(toy_calibration(), folder / "assay.patcal")
        self.chance = np.random.default_rng(5)
        super().__init__(folder, stream + settings)

    def measure(self, count=1, assay=10.0, *, lead_s=0.0, **makeup):
        """Returns the true time of the last reading."""
        for _ in range(count):
            self.write("spectrum", spectrum(assay, self.chance, **makeup), lead_s=lead_s)
            self.wait(60)
        return self.now_s - 60

    def sample(self, *values, **options):
        """Draw a sample each quarter of an hour, and report these values. Returns the times of the draws."""
        drawn_s = []
        for value in values:
            drawn_s.append(self.measure(1, **options))
            self.measure(13, **options)
            self.export_arrives(drawn_s[-1], value + 0.02 * self.chance.standard_normal())
            self.measure(1, **options)
        return drawn_s

    def trusts(self):
        """Whether the API and the control system, which must agree here, are told to use the value."""
        assert self.shown()["trusted"] == (self.written()[1] == "good")
        return self.shown()["trusted"]

    def trusted_value(self):
        assert self.trusts(), (self.shown(), self.alarms())
        return self.shown()["value"]
