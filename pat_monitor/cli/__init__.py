"""The command line. Each module lists its `COMMANDS`, and imports what is heavy inside them."""

import gc
import importlib
import os
import pkgutil
import sys
from typing import Any

import click

from pat_monitor.errors import InputError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly, as a pipe into `head` expects
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pat-monitor")
def group() -> None:
    """On-line process monitor: OPC UA spectra in, corrected predictions and alarms out."""


for _module in pkgutil.iter_modules(__path__):
    for _command in getattr(importlib.import_module(f"{__name__}.{_module.name}"), "COMMANDS", ()):
        group.add_command(_command)


def main() -> None:
    if sys.argv[1:2] != ["calibrate"]:
        # Blocks of readings are too small for BLAS threads, which then spin and waste a core.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # a block of readings makes thousands of objects, which die with it
    group(prog_name="pat-monitor")
