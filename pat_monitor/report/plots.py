"""Drawing one plot, in the reports' common style, as SVG that goes inside a page."""

import io
import warnings
from collections.abc import Callable

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pat_monitor.report.page import Plot

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#7b8794"

_MOST_VECTOR_POINTS = 3000  # a longer series is drawn as pixels, so that the page stays small


def plot(title: str, draw: Callable[[Axes], object], *, caption: str = "", wide: bool = False) -> Plot:
    """Call `draw` on fresh axes. Whatever it gives a label goes into the legend."""
    style = {
        "axes.prop_cycle": f"cycler('color', {[BLUE, ORANGE, GREEN, RED, PURPLE, GREY]})",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.limits": (-4, 6),
        "axes.formatter.useoffset": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#e9edf1",
        "date.converter": "concise",
        "font.size": 9.5,
        "lines.linewidth": 1.2,
        "lines.markersize": 4,
        "svg.fonttype": "none",
        "svg.hashsalt": title,  # the same input gives the same page
        "text.parse_math": False,  # a dollar in a user's name is a dollar
    }
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(style)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=(10.8, 3.2) if wide else (5.3, 3.7), layout="constrained")
        axes = figure.subplots()
        draw(axes)
        for line in axes.lines:
            line.set_rasterized(len(line.get_path()) > _MOST_VECTOR_POINTS)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(
                loc="outside upper right",
                ncols=8 if wide else 4,
                frameon=False,
                columnspacing=1.2,
                handlelength=1.4,
            )
        output = io.StringIO()
        figure.savefig(
            output, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    svg = output.getvalue()
    return Plot(title=title, caption=caption, svg=svg[svg.index("<svg") :], wide=wide)
