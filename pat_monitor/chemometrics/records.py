"""Frozen records that check themselves and convert to and from JSON, with read-only arrays."""

import base64
import dataclasses
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar, cast, dataclass_transform

import numpy as np
import pydantic
from pydantic import AllowInfNan, Field, PlainSerializer, PlainValidator, WithJsonSchema

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.errors import raise_problems

T = TypeVar("T")


@dataclass_transform(frozen_default=True, kw_only_default=True)
def record(cls: type[T]) -> type[T]:
    """Make a frozen, keyword-only dataclass that refuses unknown keys and wrong types."""
    config = pydantic.ConfigDict(extra="forbid", use_attribute_docstrings=False, defer_build=True)
    make = pydantic.dataclasses.dataclass(frozen=True, kw_only=True, eq=False, config=config)
    return cast(type[T], make(cls))


def _array(dimensions: int, *, measured: bool) -> tuple[PlainValidator, PlainSerializer, WithJsonSchema]:
    """Describe an array field. `measured` data may hold NaN, and is packed when written."""

    def read(value: Any) -> Floats:
        try:
            if isinstance(value, dict):
                value = np.frombuffer(base64.b64decode(value["base64"], validate=True), "<f8").reshape(
                    value["shape"]
                )
            array = np.array(value, dtype=np.float64, order="C")
        except (KeyError, TypeError, ValueError, OverflowError):
            raise ValueError("must be numbers, in rows of equal length") from None
        if array.ndim != dimensions:
            raise ValueError(f"must have {dimensions} dimension(s), not {array.ndim}")
        if not measured and not np.isfinite(array).all():
            raise ValueError("must hold finite numbers only")
        array.flags.writeable = False
        return array

    def write(array: Floats) -> Any:
        if measured:
            return {"shape": array.shape, "base64": base64.b64encode(array.astype("<f8").tobytes()).decode()}
        return array.tolist()

    schema: dict[str, Any] = {"type": ["number", "null"] if measured else "number"}
    for _ in range(dimensions):
        schema = {"type": "array", "items": schema}
    packed = {
        "type": "object",
        "description": "Little-endian 64-bit floats, row by row.",
        "properties": {
            "shape": {"type": "array", "items": {"type": "integer"}},
            "base64": {"type": "string"},
        },
        "required": ["shape", "base64"],
    }
    described = WithJsonSchema({"anyOf": [schema, packed]} if measured else schema)
    return PlainValidator(read), PlainSerializer(write, when_used="json"), described


Vector = Annotated[Floats, *_array(1, measured=False)]
Matrix = Annotated[Floats, *_array(2, measured=False)]
Series = Annotated[Floats, *_array(1, measured=True)]
Block = Annotated[Floats, *_array(2, measured=True)]
Finite = Annotated[float, AllowInfNan(False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Index = Annotated[int, Field(ge=0, lt=2**31)]
Name = Annotated[str, Field(min_length=1)]


def require_shape(name: str, array: Floats | None, *shape: int) -> None:
    if array is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but must have {shape}")


def list_problems(error: pydantic.ValidationError) -> list[str]:
    """Spell each of pydantic's findings as "where: what"."""
    return [
        f"{'.'.join(map(str, found['loc']))}: {found['msg'].removeprefix('Value error, ')}".removeprefix(": ")
        for found in error.errors(include_url=False, include_input=False)
    ]


@contextmanager
def checking(where: str) -> Iterator[None]:
    """Turn a record's refusal of its fields into an InputError."""
    try:
        yield
    except pydantic.ValidationError as error:
        raise_problems(where, list_problems(error))


def fingerprint(value: object) -> str:
    """Hash nested records. Fields at their default are left out, so new optional fields change no hash."""
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(len(piece).to_bytes(8, "little") + piece)
    return digest.hexdigest()[:12]


def _pieces(value: Any) -> Iterator[bytes]:
    if dataclasses.is_dataclass(value):
        fields = [(field, getattr(value, field.name)) for field in dataclasses.fields(value)]
        value = {
            field.name: held
            for field, held in fields
            if field.name == "kind" or isinstance(held, np.ndarray) or held != field.default
        }
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        yield b"["
        for item in value:
            yield from _pieces(item)
        yield b"]"
    elif value is None or isinstance(value, str):
        yield b"-" if value is None else b"'" + value.encode()
    else:
        yield (np.asarray(value, "<f8") + 0.0).tobytes()  # adding zero turns -0.0 into 0.0
