"""Preprocessing, fitting, limits and drift correction: arrays in, arrays out."""
