"""Recorded readings and lab values through the same station as live ones."""
