"""Decisions joined to the store. `run` and `replay` both feed a `Station`, so they give the same numbers."""
