"""From samples to a calibration. These modules use SciPy, so the daemon imports none of them to score."""
