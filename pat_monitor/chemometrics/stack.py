"""Scoring a few rows for each of many calibrations in one call, as when every stream has its own."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.model import Kernel
from pat_monitor.chemometrics.scorer import Judge, Scorer
from pat_monitor.chemometrics.scores import Scores, gather

# Each scorer gets as many rows as the busiest has. Past this much padding, separate calls are faster.
_MOST_PADDING = 6


@dataclass(frozen=True, kw_only=True, slots=True)
class _Kernels(Kernel):
    """Kernels for (models, rows, variables). Their large matrices are not copied, to save memory."""

    each_projection: Sequence[Floats]  # (terms, scores and predictions)
    each_loadings: Sequence[Floats]

    def project(self, terms: Floats) -> Floats:
        return _multiply_each(terms, self.each_projection)

    def reconstruct(self, scores: Floats) -> Floats:
        return _multiply_each(scores, self.each_loadings)


def _multiply_each(blocks: Floats, matrices: Sequence[Floats]) -> Floats:
    out = np.empty((*blocks.shape[:2], matrices[0].shape[1]))
    for block, matrix, result in zip(blocks, matrices, out, strict=True):
        block.dot(matrix, result)
    return out


class Stack:
    """Scorers with one `shape_key`. Preprocessing runs once for all rows, and the models as one batch."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        if len({scorer.shape_key for scorer in scorers}) != 1:
            raise ValueError("only scorers with the same shape_key can be stacked")
        self.scorers = tuple(scorers)
        kernels = tuple(scorer.kernel for scorer in scorers)
        self._kernel = _Kernels(
            each_projection=[k.projection.T for k in kernels],
            each_loadings=[k.loadings for k in kernels if k.loadings is not None],
            **_stacked(kernels, but=("projection", "loadings")),
        )
        self._judge = Judge(**_stacked([scorer.judge for scorer in scorers]))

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
            shares = zip(self.scorers, np.split(order, np.cumsum(counts)[:-1]), strict=True)
            return gather(
                len(which), (scorer.score_rows(spectra, tags, rows) for scorer, rows in shares if len(rows))
            )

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


def _stacked(parts: Sequence[Kernel | Judge], but: Sequence[str] = ()) -> dict[str, Any]:
    """Return the first part's fields, with each array replaced by those of all parts."""
    joined = {field.name: getattr(parts[0], field.name) for field in fields(parts[0])}
    for name, value in joined.items():
        if isinstance(value, np.ndarray) and name not in but:
            joined[name] = np.stack([getattr(part, name) for part in parts])
    return joined
