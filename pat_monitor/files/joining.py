"""Blocks of rows, joined into one table."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.matching import describe_axis, match_axis
from pat_monitor.errors import InputError
from pat_monitor.files import limits
from pat_monitor.files.table import JOINER, Table


def join_blocks(blocks: Iterable[Table], source: str) -> Table:
    """Join at least one block, all on the same axis. The columns that all of them have are kept."""
    kept, spectra, values = [], bytearray(), 0
    for block in blocks:
        values += len(block) * (len(block.cells) + (0 if block.axis is None else len(block.axis)))
        limits.require_within(source, values, limits.VALUES_AT_ONCE, "values to hold at once")
        if block.spectra is not None:
            spectra += block.spectra.tobytes()  # grows in place, where joining arrays would hold all twice
        kept.append(replace(block, spectra=None))
    first = kept[0]
    kept = [block for block in kept if len(block)] or [first]
    ids = tuple(name for block in kept for name in block.ids or ())
    times = [block.times_us for block in kept if block.times_us is not None]
    lines = np.concatenate([block.lines for block in kept])
    one_file = first.source == source
    return replace(
        first,
        source=source,
        lines=lines if one_file else np.arange(len(lines)) + 1,
        place=first.place if one_file else "spectrum",
        header_line=first.header_line if one_file else 0,
        spectra=None if first.axis is None else np.frombuffer(spectra).reshape(-1, len(first.axis)),
        ids=None if first.ids is None else ids,
        cells={
            name: JOINER.join(block.cells[name] for block in kept)
            for name in first.cells
            if all(name in block.cells for block in kept)
        },
        read_times=(lambda _: np.concatenate(times)) if len(times) == len(kept) else None,
    )


def same_points(source: Floats, wanted: Floats) -> Ints | None:
    """Return where each point of `wanted` lies in `source`, if the two differ only in order and rounding."""
    try:
        return match_axis(source, wanted, wanted) if len(source) == len(wanted) else None
    except InputError:
        return None


def on_axis_of(first: Table, table: Table) -> Table:
    """Return a file's spectra in the order of another's axis, which must be the same but for rounding."""
    assert first.axis is not None and table.axis is not None and table.spectra is not None
    if np.array_equal(first.axis, table.axis):
        return replace(table, axis=first.axis)
    if (found := same_points(table.axis, first.axis)) is None:
        raise InputError(
            f"{table.source} has {describe_axis(table.axis)}, but {first.source} has "
            f"{describe_axis(first.axis)}. Keep spectra with one axis in a folder."
        )
    return replace(table, axis=first.axis, spectra=table.spectra[:, found])
