"""Scoring a few rows for each of many calibrations in one call, as when every stream has its own."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.model import Kernel
from pat_monitor.chemometrics.scorer import Judge, Scorer
from pat_monitor.chemometrics.scores import Scores

Part = TypeVar("Part", Kernel, Judge)

# Each scorer gets as many rows as the busiest has. Past this much padding, separate calls are faster.
_MOST_PADDING = 6


class Stack:
    """Scorers with one `shape_key`. Preprocessing runs once for all rows, and the models as one batch."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        if len({scorer.shape_key for scorer in scorers}) != 1:
            raise ValueError("only scorers with the same shape_key can be stacked")
        self.scorers = tuple(scorers)
        self._kernel = _stacked([scorer.kernel for scorer in scorers])
        self._judge = _stacked([scorer.judge for scorer in scorers])

    @np.errstate(all="ignore")
    def score(self, spectra: NDArray[Any] | None, tags: Floats | None, which: Ints) -> Scores:
        """Score row i with `scorers[which[i]]`, giving what that scorer would give alone."""
        first, count = self.scorers[0], len(self.scorers)
        if not len(which):
            return first.score(spectra, tags)
        counts = np.bincount(which, minlength=count)
        depth, order = int(counts.max()), np.argsort(which, kind="stable")
        lacks_tags = tags is not None and not np.isfinite(tags).all()  # each scorer has its own estimates
        if lacks_tags or count * depth > _MOST_PADDING * len(which):
            return self._one_by_one(spectra, tags, np.split(order, np.cumsum(counts)[:-1]), order)

        raw, values = first.select(spectra, tags)
        variables = first.variables(raw, values)
        places = np.empty_like(order)
        places[order] = np.arange(len(which)) + np.repeat(
            np.arange(count) * depth - np.cumsum(counts) + counts, counts
        )
        in_place = count * depth == len(which) and (places == np.arange(len(which))).all()
        if not in_place:
            rows = np.zeros(count * depth, np.int64)  # spare places repeat the first row
            rows[places] = np.arange(len(which))
            variables = variables.take(rows, axis=0)
        inputs, latent, table = self._kernel.measure(variables.reshape(count, depth, -1))
        results: list[Any] = [
            part.reshape(count * depth, *part.shape[2:])
            for part in (inputs, latent, table, *self._judge.judge(table))
        ]
        return first.conclude(raw, values, *(results if in_place else (part[places] for part in results)))

    def _one_by_one(
        self, spectra: NDArray[Any] | None, tags: Floats | None, shares: list[Ints], order: Ints
    ) -> Scores:
        parts = [
            scorer.score(None if spectra is None else spectra[rows], None if tags is None else tags[rows])
            for scorer, rows in zip(self.scorers, shares, strict=True)
            if len(rows)
        ]
        back = np.argsort(order)
        given = [field.name for field in fields(Scores) if getattr(parts[0], field.name) is not None]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(p, name) for p in parts])[back] for name in given
        }
        return replace(parts[0], **joined)


def _stacked(parts: list[Part]) -> Part:
    names = [
        field.name for field in fields(parts[0]) if isinstance(getattr(parts[0], field.name), np.ndarray)
    ]
    arrays: dict[str, Any] = {name: np.stack([getattr(part, name) for part in parts]) for name in names}
    return replace(parts[0], **arrays)
