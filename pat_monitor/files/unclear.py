"""The error for a cell that can't be read without guessing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pat_monitor.errors import InputError


class UnclearCell(InputError):
    """The cell at `index`, among those being read, is not plainly one number or one time."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


@contextmanager
def located(where: Callable[[int], str]) -> Iterator[None]:
    """Start an unclear cell's message with its place in the file, which `where` gives for its index."""
    try:
        yield
    except UnclearCell as error:
        raise InputError(f"{where(error.index)}: {error}") from None
