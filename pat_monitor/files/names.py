"""What the names of columns say."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.errors import InputError
from pat_monitor.files.numerals import Numerals, is_number

# Each role's usual names, as `plain_name` spells them. The earlier is preferred.
IDS = (
    *("sampleid", "id", "sample", "samplename", "sampleno", "samplenr", "samplenumber", "samplecode"),
    *("limsid", "name", "spectrum", "spectrumid", "filename", "probenid", "probennummer", "probennr"),
)
_TIME_ENDINGS = ("", "at", "on", "datetime", "timestamp", "time", "date")
_DRAWN = ("sampled", "sampling", "sample", "collected", "collection", "drawn")
_REPORTED = ("reported", "report", "approved", "released", "result", "completed", "entered")
SAMPLING_TIMES = (
    *(event + ending for event in _DRAWN for ending in _TIME_ENDINGS if ending or event != "sample"),
    *("datesampled", "timesampled", "datecollected"),
)
TIMES = (
    *("timestamp", *SAMPLING_TIMES, "datetime", "dateandtime", "time", "date"),
    *("zeitstempel", "zeit", "uhrzeit", "datum", "heure", "fecha", "hora"),
)
REPORT_TIMES = (
    *(event + ending for event in _REPORTED for ending in _TIME_ENDINGS if ending or event.endswith("ed")),
    *("datereported", "timereported", "datecompleted"),
)
TESTS = ("test", "testname", "component", "analyte", "parameter", "property", "analysis", "determination")
RESULTS = ("result", "value", "resultvalue", "reportedvalue", "formattedentry", "entry", "ergebnis", "wert")
UNITS = ("unit", "units", "uom", "einheit")
DETECTION_LIMITS = ("mdl", "lod", "loq", "dl", "rl", "pql", "detectionlimit", "reportinglimit")
STATUSES = ("status", "resultstatus", "samplestatus", "state")
SAMPLE_POINTS = (
    *("samplepoint", "samplingpoint", "point", "stream", "location", "samplelocation"),
    *("sitelocation", "site"),
)
AXES = re.compile(r"wave(length|number)s?.*|ramanshift.*|lambda|λ|nm|cm1|1cm|wl|wn|axis|wellen(länge|zahl).*")

_UNIT = re.compile(r"(.+?)\s*(?:\(([^()]*)\)|\[([^][]*)\])")
_AXIS_HEADER = re.compile(
    r"(?:(x|a|w|r|nm|wl|wn|λ|lambda|wavelength|wavenumber|abs|nir|spc|spec|spectra|band)[ ._]?)?"
    r"([+-]?[\d.,][\d., ]*?(?:e[+-]?\d+)?)[ ._]*[(\[]?(nm|[μu]m|cm\^?[-\u2212.]1|1/cm)?[)\]]?",
    re.IGNORECASE,
)


def split_unit(name: str) -> tuple[str, str | None]:
    """
    >>> split_unit("Glucose [g/L]")
    ('Glucose', 'g/L')
    """
    match = _UNIT.fullmatch(name) if len(name) < 200 else None
    return (match[1], match[2] or match[3]) if match else (name, None)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A name without its unit, letter case, spaces and punctuation.

    >>> plain_name("Sample_ID"), plain_name("Date/Time (UTC)")
    ('sampleid', 'datetime')
    """
    return "".join(filter(str.isalnum, _folded(split_unit(name)[0])))


def with_role(names: Iterable[str], role: Sequence[str]) -> list[str]:
    """Return the names that a role goes by, the preferred first."""
    return sorted(
        (name for name in names if plain_name(name) in role), key=lambda n: role.index(plain_name(n))
    )


def spellings(wanted: str, names: Iterable[str]) -> list[str]:
    """Return the names that are `wanted` but for letter case and spacing, or else for a unit after them."""

    def spaced(name: str) -> str:
        return re.sub(r"[\s_]+", " ", _folded(name)).rstrip(".: ")

    key, names = spaced(wanted), list(names)
    return [n for n in names if spaced(n) == key] or [n for n in names if spaced(split_unit(n)[0]) == key]


def find_name(wanted: str, names: Collection[str], source: str) -> str | None:
    """Return the one spelling of `wanted` among `names`, if there is one."""
    found = [wanted] if wanted in names else spellings(wanted, names)
    if len(found) > 1:
        raise InputError(
            f"{source}: {wanted!r} may mean {' or '.join(map(repr, found))}. Rename all but one."
        )
    return found[0] if found else None


def axis_number(name: str) -> tuple[str, str] | None:
    """Return the prefix and the number of a header that may be a point of a spectrum.

    >>> axis_number("X1100.5"), axis_number("1100,5 nm"), axis_number("TI101")
    (('x', '1100.5'), ('', '1100,5'), None)
    """
    match = _AXIS_HEADER.fullmatch(_folded(name)) if len(name) < 60 else None
    return (match[1] or "", match[2]) if match else None


def find_points(names: Sequence[str], numerals: Numerals) -> tuple[list[int], Floats | None]:
    """Return which of the names are points of a spectrum, and their values."""
    by_prefix: dict[str, dict[int, str]] = {}
    for place, name in enumerate(names):
        if is_number(name) and not name.endswith("%"):
            by_prefix.setdefault("", {})[place] = name
        elif (found := axis_number(name)) and is_number(found[1]):
            by_prefix.setdefault(found[0], {})[place] = found[1]
    for prefix, numbers in sorted(by_prefix.items(), key=lambda pair: -len(pair[1])):
        axis = numerals.read(list(numbers.values()))
        # X1100 is a wavelength, but x1 and A201 are tags.
        many, stepped = len(axis) >= 20, len(axis) > 1 and np.median(np.abs(np.diff(axis))) != 1
        if not prefix or (many and stepped) or (axis.min() >= 150 and (many or prefix not in "awr")):
            return list(numbers), axis
    return [], None


def tidy_name(cell: str) -> str:
    """Trim a name and compose its accents, which macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", cell.strip())
