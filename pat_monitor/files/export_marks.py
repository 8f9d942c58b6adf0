"""Which values each lab export has delivered, so that reading it again doesn't undo a later correction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b

from pat_monitor.acquisition.events import LabValue

_DIGITS = 10  # of a value's digest
_MOST_CONTENTS = 50

# By a digest that tells a row again: the property, sampling time and reported time of each value it gives.
Rows = Mapping[str, Sequence[tuple[str, int, int | None]]]


def digest(data: bytes | str, digits: int = 16) -> str:
    return blake2b(data.encode() if isinstance(data, str) else data, digest_size=digits // 2).hexdigest()


@dataclass(frozen=True, kw_only=True)
class ExportMark:
    """What is remembered of a lab export, to tell its new values from those already delivered."""

    said_us: int  # when the file's content last changed
    contents: Sequence[str] = ()  # digests of what it has held, the present last
    settings: str = ""  # a digest of how it was read
    values: str | None = None  # joined digests of its values that have no reported time; None if unknown
    rows: Rows = field(default_factory=dict)


def taken_back(before: Rows, now: Rows) -> list[tuple[str, int, int | None]]:
    """The values whose rows are still listed, but no longer give a result for that sampling time."""
    standing = {(name, sampled_us) for values in now.values() for name, sampled_us, _ in values}
    earlier = ((name, sampled_us, at_us) for key in now for name, sampled_us, at_us in before.get(key, ()))
    return [one for one in dict.fromkeys(earlier) if one[:2] not in standing]


def news_in(
    values: Sequence[LabValue], before: ExportMark | None, *, content: str, settings: str, saved_us: int
) -> tuple[list[LabValue], ExportMark]:
    """Return the values to deliver, each with a reported time, and the export's new mark.

    A value with a reported time of its own can be delivered any number of times. One without is delivered
    only when it is new to its file, and counts as reported when the file was saved.
    """
    contents = list(before.contents) if before else []
    said_us = saved_us
    if before and contents[-1:] == [content]:
        said_us = before.said_us
    elif before:
        said_us = max(saved_us, before.said_us + 1)  # whatever the share's clock reads
    joined = (before and before.values) or ""
    known = {joined[start : start + _DIGITS] for start in range(0, len(joined), _DIGITS)}
    news, digests = [], []
    for one in values:
        if one.reported_us is not None:
            news.append(one)
            continue
        said = (one.property, one.sampled_us, one.value, one.text, one.unit, one.withdrawn)
        digests.append(digest(repr(said), _DIGITS))
        if before and before.values is None and one.sampled_us <= before.said_us:
            # It may be an old value, so it is dated to replace only this file's own, and no later correction.
            news.append(replace(one, reported_us=min(said_us, before.said_us + 1)))
        elif digests[-1] not in known:
            news.append(replace(one, reported_us=said_us))
    if before and before.settings != settings:
        digests += sorted(known.difference(digests))  # the earlier settings may come back
    contents = [*(one for one in contents if one != content), content][-_MOST_CONTENTS:]
    return news, ExportMark(said_us=said_us, contents=contents, settings=settings, values="".join(digests))
