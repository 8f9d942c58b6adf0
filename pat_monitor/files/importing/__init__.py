"""Calibrations that were fitted in other software."""
