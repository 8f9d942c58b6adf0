"""The one kind of error that users see."""

from collections.abc import Sequence


class InputError(Exception):
    """Something the user can fix; shown without a traceback.

    The message says where, what was found and what to do.
    """


def raise_problems(where: str, problems: Sequence[str], most: int = 30) -> None:
    """Raise one `InputError` that lists all `problems`, if there are any."""
    if len(problems) == 1:
        raise InputError(f"{where}: {problems[0]}")
    if problems:
        lines = [f"{where} has {len(problems)} problems:", *(f"  - {text}" for text in problems[:most])]
        if len(problems) > most:
            lines.append(f"  - and {len(problems) - most} more")
        raise InputError("\n".join(lines))
