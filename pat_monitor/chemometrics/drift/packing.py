"""A frozen record as bytes: one line of JSON, then the little-endian data of each of its arrays."""

from dataclasses import fields
from math import prod
from typing import Any

import numpy as np
import orjson

from pat_monitor.errors import InputError


def pack(kind: str, version: int, record: Any) -> bytes:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    arrays = {
        name: value.astype(value.dtype.newbyteorder("<"), copy=False)
        for name, value in values.items()
        if isinstance(value, np.ndarray)
    }
    header = {
        "kind": kind,
        "version": version,
        "values": {name: value for name, value in values.items() if name not in arrays},
        "arrays": {name: [array.dtype.str, array.shape] for name, array in arrays.items()},
    }
    line = orjson.dumps(header, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)
    return b"".join([line, *(array.tobytes() for array in arrays.values())])


def unpack(data: bytes) -> tuple[str, int, dict[str, Any]]:
    """Return the kind, the version and the record's fields. Arrays are read-only."""
    line, _, body = data.partition(b"\n")
    try:
        header = orjson.loads(line)
        values, offset = dict(header["values"]), 0
        for name, (dtype, shape) in header["arrays"].items():
            # The copy aligns the array, which keeps sums in the order they had before it was stored.
            values[name] = np.frombuffer(body, dtype, prod(shape), offset).reshape(shape).copy()
            values[name].flags.writeable = False
            offset += values[name].nbytes
        if offset != len(body):
            raise ValueError("bytes are left over")
        return header["kind"], header["version"], values
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"A stored drift correction is damaged ({error}). Restore a backup.") from error
