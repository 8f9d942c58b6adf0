import contextlib

import pytest

from tests.web.served import Served


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Call it with a stream's settings, for a running server."""
    with contextlib.ExitStack() as opened:

        def start(*arguments, **options):
            served = Served(tmp_path, *arguments, **options)
            opened.callback(served.close)
            monkeypatch.setattr("pat_monitor.web.vitals.wall_us", lambda: served.rig.now.wall_us)
            monkeypatch.setattr("pat_monitor.web.vitals.steady_s", lambda: served.rig.now.steady_s)
            served.start()
            return served

        yield start
