"""What the names of columns say."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from pat_monitor.errors import InputError

# Each role's usual names, as `plain_name` spells them. The earlier is preferred.
IDS = (
    *("sampleid", "id", "sample", "samplename", "sampleno", "samplenr", "samplenumber", "samplecode"),
    *("limsid", "name", "spectrum", "spectrumid", "filename", "probenid", "probennummer", "probennr"),
)
SAMPLING_TIMES = tuple(
    f"{event}{part}"
    for event in ("sampled", "sampling", "sample", "collected", "collection", "drawn")
    for part in ("", "at", "on", "datetime", "timestamp", "time", "date")
)
SAMPLING_TIMES = (
    *(n for n in SAMPLING_TIMES if n != "sample"),
    "datesampled",
    "timesampled",
    "datecollected",
)
TIMES = (
    *("timestamp", *SAMPLING_TIMES, "datetime", "dateandtime", "time", "date"),
    *("zeitstempel", "zeit", "uhrzeit", "datum", "heure", "fecha", "hora"),
)
REPORT_TIMES = (
    *(
        f"{event}{part}"
        for event in ("reported", "report", "approved", "released", "result", "completed", "entered")
        for part in ("", "at", "on", "datetime", "timestamp", "time", "date")
        if part or event.endswith("ed")
    ),
    *("datereported", "timereported", "datecompleted"),
)
TESTS = ("test", "testname", "component", "analyte", "parameter", "property", "analysis", "determination")
RESULTS = ("result", "value", "resultvalue", "reportedvalue", "formattedentry", "entry", "ergebnis", "wert")
UNITS = ("unit", "units", "uom", "einheit")
QUALIFIERS = ("qualifier", "operator", "prefix", "sign", "flag")
STATUSES = ("status", "resultstatus", "samplestatus", "state")
SAMPLE_POINTS = ("samplepoint", "samplingpoint", "point", "stream", "location", "samplelocation")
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


def find_name(wanted: str, names: Iterable[str], source: str) -> str | None:
    """Return the spelling of `wanted` among `names`: exactly, else in any case, else with a unit after it."""
    names = list(names)
    if wanted in names:
        return wanted

    def spaced(name: str) -> str:
        return re.sub(r"[\s_]+", " ", _folded(name))

    key = spaced(wanted)
    found = [n for n in names if spaced(n) == key] or [n for n in names if spaced(split_unit(n)[0]) == key]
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


def tidy_id(cell: str) -> str:
    """macOS stores an accent apart from its letter, and Windows with it."""
    return unicodedata.normalize("NFC", cell.strip())
