"""One self-contained HTML page of tables and plots. It runs no script and fetches nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import jinja2

from pat_monitor.report.listing import Listing


@dataclass(frozen=True, kw_only=True)
class Plot:
    """What `plots.plot` returns."""

    title: str
    caption: str
    svg: str
    wide: bool


@dataclass(frozen=True)
class Chapter:
    """Plots, then tables. Empty tables are left out, and so is a section with nothing to show."""

    title: str
    plots: Sequence[Plot] = ()
    listings: Sequence[Listing] = ()


def page(title: str, sections: Sequence[Chapter], *, subtitle: str = "", warnings: Sequence[str] = ()) -> str:
    """Return the HTML. All text is escaped."""
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    ).from_string(source)
    shown = [part for part in sections if part.plots or any(listing.cells for listing in part.listings)]
    return template.render(title=title, subtitle=subtitle, warnings=warnings, sections=shown)
