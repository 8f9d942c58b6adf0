"""Line charts in Braille characters, each of which is two dots wide and four high."""

from collections.abc import Sequence

import numpy as np
from rich.text import Text

from pat_monitor.chemometrics.arrays import Floats

_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_BLANK = 0x2800
_MARGIN = 8  # for the scale
_STEPS = 8  # points to a column of dots, so that a steep line stays joined


def chart(
    hours: Floats, lines: Sequence[tuple[Floats, str]], *, span: tuple[float, float], width: int, height: int
) -> Text:
    """Draw each of `lines`, given as values and a style, over `hours`. The time axis is one more row.

    A later line covers an earlier one, and NaN leaves a gap.
    """
    width = max(width - _MARGIN, 2)
    known = np.concatenate([values[np.isfinite(values)] for values, _ in lines])
    low, high = (np.floor(2 * known.min()) / 2, np.floor(2 * known.max() + 1) / 2) if len(known) else (0, 1)
    cells = np.zeros((height, width), dtype=int)
    styles = np.full((height, width), "", dtype=object)
    fine_x = np.linspace(0, 2 * width - 1, 2 * width * _STEPS)
    for values, style in lines:
        filled = np.interp(np.linspace(*span, len(fine_x)), hours, values, left=np.nan, right=np.nan)
        drawn = np.isfinite(filled)
        x = np.rint(fine_x[drawn]).astype(int)
        y = np.rint((high - filled[drawn]) / (high - low) * (4 * height - 1)).astype(int)
        np.bitwise_or.at(cells, (y // 4, x // 2), _DOTS[y % 4, x % 2])
        styles[y // 4, x // 2] = style
    rows = []
    for row in range(height):
        scale = {0: high, height - 1: low}.get(row)
        line = Text("      │ " if scale is None else f"{scale:5.1f} ┤ ", no_wrap=True)
        for dots, style in zip(cells[row], styles[row], strict=True):
            line.append(chr(_BLANK + dots) if dots else " ", style)
        rows.append(line)
    first, last = (f" {end:.0f} h " for end in span)
    rows.append(Text(f"      └{first}{last.rjust(width + 1 - len(first), '─')}", no_wrap=True))
    return Text("\n").join(rows)
