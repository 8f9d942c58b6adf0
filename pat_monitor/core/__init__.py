"""Every decision of the monitor. No I/O and no clock: time is an argument."""
