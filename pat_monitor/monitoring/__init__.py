"""Readings in; results, alarms and published values out. It does no I/O and reads no clock."""
