"""Units are never converted, only compared."""


def differ(one: str | None, other: str | None) -> bool:
    """Whether both are stated, and differ in more than their spelling.

    >>> differ("°C", "deg C"), differ("g/L", "g/l"), differ("mbar", None), differ("mbar", "psi")
    (False, False, False, True)
    """
    if not one or not other:
        return False
    plain = {"".join(unit.casefold().split()).replace("deg", "").replace("°", "") for unit in (one, other)}
    return len({unit.replace("\N{GREEK SMALL LETTER MU}", "u") for unit in plain}) > 1
