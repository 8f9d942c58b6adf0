"""Forward, backward and stepwise selection of MLR terms. Each step weighs all candidates in one product."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.fitting.least_squares import Problem
from pat_monitor.chemometrics.recipe import Recipe
from pat_monitor.chemometrics.summary import SelectionStep

_COLLINEAR = 1e-12  # a candidate with less of its variance left than this adds nothing
_BATCH = 64  # candidates whose left-out errors are found together, in the processor's cache
_EXACT = 1e-24  # a residual sum of squares below this share of the total is rounding error


@dataclass(frozen=True, kw_only=True)
class Move:
    """The addition or removal of one term."""

    term: int
    added: bool
    score: float  # the criterion afterwards, or the partial F
    p: float | None = None


class _Model:
    """A set of chosen terms, with the effect of each single addition and removal.

    Either changes the fit along one direction, so a step costs one pass over the candidates.
    """

    def __init__(self, columns: Floats, y: Floats, base: Floats, criterion: str) -> None:
        self.columns, self.y, self.base, self.criterion = columns, y, base, criterion
        self.restart([])

    def restart(self, chosen: list[int]) -> None:
        self.chosen = chosen
        self.basis, self.triangle = np.linalg.qr(self.columns[:, chosen])
        self.shared = self.basis.T @ self.columns  # each candidate, along each column of the basis
        self._settle()

    def _settle(self) -> None:
        self.residuals = self.y - self.basis @ (self.y @ self.basis)
        self.hat = self.base + np.vecdot(self.basis, self.basis)
        self.parameters = len(self.chosen) + round(self.base.sum())
        self.rss = max(float(self.residuals @ self.residuals), _EXACT)

    def add(self, term: int) -> None:
        new, along = self.columns[:, term], np.zeros(len(self.chosen))
        for _ in range(2):  # Gram-Schmidt is exact only when it is done twice
            part = new @ self.basis
            new, along = new - self.basis @ part, along + part
        length = np.linalg.norm(new)
        self.chosen = [*self.chosen, term]
        self.basis = np.column_stack([self.basis, new / length])
        self.triangle = np.block([[self.triangle, along[:, None]], [np.zeros_like(along), length]])
        self.shared = np.vstack([self.shared, self.basis[:, -1] @ self.columns])
        self._settle()

    def remove(self, term: int) -> None:
        place = self.chosen.index(term)
        self.chosen = [other for other in self.chosen if other != term]
        turn, self.triangle = np.linalg.qr(np.delete(self.triangle, place, axis=1))
        self.basis, self.shared = self.basis @ turn, turn.T @ self.shared
        self._settle()

    def score(self) -> float:
        if self.criterion == "cv":
            return float(_press(self.residuals[:, None], self.hat[:, None])[0])
        return float(self._information(np.array(self.rss), self.parameters))

    def _information(self, rss: Floats, parameters: int) -> Floats:
        samples = len(self.y)
        price = 2 if self.criterion == "aic" else np.log(samples)
        value: Floats = samples * np.log(rss / samples) + price * parameters
        return value

    def best(self, *, add: bool) -> Move | None:
        """Return the best addition or removal."""
        if add:  # the candidates have unit length, or are zero, and then have nothing along the residuals
            squares = 1 - np.einsum("ij,ij->j", self.shared, self.shared)
            along, sign = self.residuals @ self.columns, 1
            usable = (squares > _COLLINEAR) & (along != 0)
        else:
            inverse = np.linalg.inv(self.triangle)
            squares, along, sign = np.vecdot(inverse, inverse), inverse @ (self.y @ self.basis), -1
            usable = np.ones(len(squares), bool)
        if not usable.any():
            return None
        squares[~usable] = np.inf
        rss = np.maximum(self.rss - sign * along**2 / squares, _EXACT)
        if self.criterion == "cv":
            scores = np.empty(len(squares))
            for start in range(0, len(squares), _BATCH):
                some = slice(start, start + _BATCH)
                if add:
                    directions = self.columns[:, some] - self.basis @ self.shared[:, some]
                else:
                    directions = self.basis @ inverse[some].T
                change = directions * (sign / squares[some])
                residuals = self.residuals[:, None] - change * along[some]
                scores[some] = _press(residuals, self.hat[:, None] + change * directions)
        else:
            scores = self._information(rss, self.parameters + sign)
        place = int(np.argmin(np.where(usable, scores, np.inf)))
        term = place if add else self.chosen[place]
        if self.criterion != "f":
            return Move(term=term, added=add, score=float(scores[place]))
        dof = len(self.y) - self.parameters - add
        f = float(abs(self.rss - rss[place]) / min(self.rss, rss[place]) * dof)
        return Move(term=term, added=add, score=f, p=float(fdtrc(1, dof, f)))


def _press(residuals: Floats, hat: Floats) -> Floats:
    """Return the leave-one-out sum of squares for each column."""
    left_out = residuals / np.maximum(1 - hat, 1e-12)
    press: Floats = np.maximum(np.einsum("ij,ij->j", left_out, left_out), _EXACT)
    return press


def select_terms(
    problem: Problem, recipe: Recipe, name: Callable[[int], str]
) -> tuple[list[int], list[SelectionStep]]:
    """Return the chosen columns of `problem.terms`, and the steps that led to them, each with its `name`."""
    columns, _ = problem.standardised()
    samples, candidates = columns.shape
    y = (problem.y - problem.centre(problem.y))[:, 0] * np.sqrt(problem.weights)
    length = float(np.linalg.norm(y)) or 1.0
    y, base = y / length, problem.intercept * problem.weights / problem.weights.sum()
    # Among many candidates some always fit the noise, so no criterion stops by itself.
    crowded = candidates > samples / 2
    room = max(samples - 1 - problem.intercept, 0)
    most = min(recipe.max_terms or (max(samples // 5, 1) if crowded else candidates), room)

    def in_units(score: float) -> float:
        if recipe.criterion == "f":
            return score
        if recipe.criterion == "cv":
            return length * math.sqrt(score / samples)
        return score + 2 * len(y) * math.log(length)

    model = _Model(columns, y, base, "aic")
    if recipe.select == "backward":
        # Start from all independent terms or, where they don't fit, from the best of a forward pass.
        start = candidates if candidates <= room else min(max(2 * most, 1), room)
        if start == candidates and np.linalg.svd(columns, compute_uv=False).min() ** 2 > _COLLINEAR:
            model.restart(list(range(candidates)))
        while len(model.chosen) < start and (move := model.best(add=True)):
            model.add(move.term)
    model.criterion, seen = recipe.criterion, {frozenset(model.chosen)}
    steps = [SelectionStep(change="", score=None if recipe.criterion == "f" else in_units(model.score()))]
    while move := _next_move(model, recipe, most):
        if (chosen := frozenset(model.chosen) ^ {move.term}) in seen:
            break
        seen.add(chosen)
        (model.add if move.added else model.remove)(move.term)
        change = f"{'+' if move.added else '-'} {name(move.term)}"
        steps.append(SelectionStep(change=change, score=in_units(move.score), p=move.p))
    return sorted(model.chosen), steps


def _next_move(model: _Model, recipe: Recipe, most: int) -> Move | None:
    removal = model.best(add=False) if recipe.select != "forward" else None
    if len(model.chosen) > most:
        return removal
    addition = model.best(add=True) if recipe.select != "backward" and len(model.chosen) < most else None
    if recipe.criterion == "f":
        if removal and (removal.p or 0) > recipe.p_remove:
            return removal
        return addition if addition and (addition.p or 0) < recipe.p_enter else None
    better = [move for move in (removal, addition) if move and move.score < model.score()]
    return min(better, key=lambda move: move.score, default=None)
