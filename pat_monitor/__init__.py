"""On-line process monitoring: calibrations, drift correction and alarms."""
