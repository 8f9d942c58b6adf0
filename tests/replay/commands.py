"""Commands run in this process, because starting Python for each would take most of the time."""

import io

import pandas as pd
from click.testing import CliRunner

from pat_monitor.cli import group


def command(*arguments):
    done = CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done


def refusal(*arguments):
    done = CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code != 0 and not done.stdout
    return done.stderr


def table(done):
    return pd.read_csv(io.StringIO(done.stdout))


def said(text):
    """Without the padding of tables."""
    return " ".join(text.split())
