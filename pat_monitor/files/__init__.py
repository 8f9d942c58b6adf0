"""Tables, instrument files, calibration files and model import."""
