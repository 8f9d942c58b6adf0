"""Multiple linear regression (inverse least squares) on chosen wavelengths, tags and their powers."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.fitting import least_squares
from pat_monitor.chemometrics.fitting.design import Design, name_some
from pat_monitor.chemometrics.fitting.latent import principal_directions
from pat_monitor.chemometrics.fitting.least_squares import RANK_TOLERANCE, Problem, Solution
from pat_monitor.chemometrics.fitting.selection import select_terms
from pat_monitor.chemometrics.matching import describe_axis
from pat_monitor.chemometrics.model import Model, Product, multiply_out
from pat_monitor.chemometrics.recipe import Recipe
from pat_monitor.chemometrics.summary import SelectionStep
from pat_monitor.errors import InputError, raise_problems

Term = tuple[int, ...]  # the variables that are multiplied

_MOST_PRODUCTS = 10_000


@dataclass(frozen=True, kw_only=True)
class Regression:
    """A fitted MLR: its terms, their least-squares solution, and how they were selected."""

    terms: list[Term]
    names: list[str]
    problem: Problem
    solution: Solution
    selection: list[SelectionStep]


def term_name(design: Design, term: Term) -> str:
    return "*".join(design.name(v) + (f"^{power}" if power > 1 else "") for v, power in Counter(term).items())


def find_variable(design: Design, name: str) -> int:
    """Return the tag of this name, or the point nearest to this axis value."""
    for spelling, tags in ((name, design.tags), (name.casefold(), [tag.casefold() for tag in design.tags])):
        if spelling in tags:
            return len(design.axis) + list(tags).index(spelling)
    try:
        distances = np.abs(design.axis - float(name))
    except ValueError:
        distances = np.empty(0)
    spacing = np.median(np.diff(np.sort(design.axis))) if len(design.axis) > 1 else 0.0
    if len(distances) and distances.min() <= spacing:
        return int(distances.argmin())
    raise InputError(
        f"{name!r} is neither a tag ({name_some(list(design.tags)) or 'there are none'}) "
        f"nor on the preprocessed axis ({describe_axis(design.axis)})."
    )


def candidate_terms(design: Design, recipe: Recipe) -> list[Term]:
    variables = sorted({find_variable(design, name) for name in recipe.variables})
    variables = variables or list(range(design.variables.shape[1]))
    count, powers = len(variables), range(1, recipe.degree + 1)
    products = (
        comb(count + recipe.degree, count) - 1 - count if recipe.interactions else count * (len(powers) - 1)
    )
    if products > _MOST_PRODUCTS:
        raise InputError(
            f"degree {recipe.degree} on {count} variables makes more than {_MOST_PRODUCTS:,} terms. "
            "Name fewer variables (--variable), or lower the degree."
        )
    if recipe.interactions:
        return [term for power in powers for term in combinations_with_replacement(variables, power)]
    return [(variable,) * power for power in powers for variable in variables]


def regress(design: Design, recipe: Recipe, *, final: bool) -> Regression:
    """Select terms and fit them. A `final` fit refuses collinear terms; a fold makes the best of them."""
    terms = candidate_terms(design, recipe)
    linear = [term[0] for term in terms if len(term) == 1]
    products = multiply_out(design.variables, tuple(terms[len(linear) :]))
    if not np.isfinite(products**2).all():
        raise InputError(
            f"powers of degree {recipe.degree} overflow. Lower the degree, or rescale the inputs."
        )
    weights = np.ones(len(design)) if design.weights is None else design.weights / design.weights.mean()
    columns = np.hstack([design.variables[:, linear], products])
    problem = Problem(
        terms=columns, y=design.y, weights=weights, intercept=recipe.intercept, ridge=recipe.ridge
    )
    if recipe.priors:
        problem = _with_priors(problem, design, terms, recipe)

    selection: list[SelectionStep] = []
    if recipe.select:
        chosen, selection = select_terms(problem, recipe, lambda place: term_name(design, terms[place]))
        terms = [terms[place] for place in chosen]
        mean, sd = (None if part is None else part[chosen] for part in (problem.prior_mean, problem.prior_sd))
        problem = replace(problem, terms=columns[:, chosen], prior_mean=mean, prior_sd=sd)

    names = [term_name(design, term) for term in terms] if final else []
    condition = _require_full_rank(problem, names) if final else np.inf
    if recipe.robust:
        solution = least_squares.solve_robustly(problem, recipe.robust)
    else:
        solution = least_squares.solve(problem)
        if condition < 1e6 and not recipe.priors:  # beyond that the corrections themselves are noise
            solution = least_squares.refine(problem, solution)
    return Regression(terms=terms, names=names, problem=problem, solution=solution, selection=selection)


def _with_priors(problem: Problem, design: Design, terms: list[Term], recipe: Recipe) -> Problem:
    places = {term_name(design, term): place for place, term in enumerate(terms)}
    unknown = [name for name in recipe.priors if name not in places]
    raise_problems(
        "priors", [f"{name!r} is not one of the terms ({name_some(list(places))})." for name in unknown]
    )
    mean, sd = np.zeros(len(terms)), np.full(len(terms), np.inf)
    for name, prior in recipe.priors.items():
        mean[places[name]], sd[places[name]] = prior.mean, prior.sd
    return replace(problem, prior_mean=mean, prior_sd=sd)


def _require_full_rank(problem: Problem, names: list[str]) -> float:
    """Refuse terms that neither the data nor a prior tells apart. Return the condition number of the rest."""
    free = np.arange(len(names)) if problem.prior_sd is None else np.flatnonzero(np.isinf(problem.prior_sd))
    if problem.ridge or not len(free):
        return np.inf
    if len(free) + problem.intercept >= len(problem.y):
        raise InputError(
            f"MLR on {len(free)} terms ({name_some([names[i] for i in free], 3)}) needs more than "
            f"{len(free) + problem.intercept} samples, but there are {len(problem.y)}. Select terms "
            "(--select stepwise), name a few (--variable), add --ridge auto, or use PLS."
        )
    _, values, directions = np.linalg.svd(problem.standardised()[0][:, free], full_matrices=False)
    null = directions[values <= RANK_TOLERANCE * values[0]]
    if len(null):
        involved = [names[i] for i in free[np.linalg.norm(null, axis=0) > 1e-6]]
        fault = "is constant" if len(involved) == 1 else "are constant, or exact combinations of each other"
        raise InputError(
            f"the inputs are rank-deficient: {name_some(involved)} {fault}. Leave out {len(null)} of them "
            "(--ignore), select terms (--select stepwise), add --ridge auto, or use PLS."
        )
    return float(values[0] / values[-1])


def needs_residual_check(design: Design, recipe: Recipe) -> bool:
    """Say whether some variation of the inputs may escape the regression's own leverage."""
    variables = design.variables.shape[1]
    used = len({term[0] for term in candidate_terms(design, recipe)})
    shrunk = bool(recipe.ridge or recipe.priors) and used > len(design) / 3
    return variables > 1 and (bool(recipe.select) or used < variables or shrunk)


def regression_model(design: Design, recipe: Recipe, regression: Regression, checked: int) -> Model:
    """Lay a regression out over all variables, with a residual check from a PCA of `checked` components."""
    problem, solution, terms = regression.problem, regression.solution, regression.terms
    inputs, samples = design.standardise(recipe), len(design)
    variables, centre = len(inputs.centre), problem.centre(problem.terms)
    linear = [term[0] for term in terms if len(term) == 1]

    def spread(matrix: Floats) -> Floats:
        rows = np.zeros((variables, matrix.shape[1]))
        rows[linear] = matrix[: len(linear)]
        return np.vstack(
            [rows if inputs.scale is None else rows * inputs.scale[:, None], matrix[len(linear) :]]
        )

    root, shares = solution.root, np.ones(solution.root.shape[1])
    if len(shares) and (recipe.ridge or recipe.priors):
        # A prior shrinks each direction by its own share. Of very many, those that the data decides are kept.
        weighted = (problem.terms - centre) * np.sqrt(problem.weights)[:, None]
        _, values, directions = np.linalg.svd(weighted @ root, full_matrices=False)
        kept = int((values > 1e-6 * values[0]).sum())
        if len(terms) > samples / 3:
            kept = min(kept, int(np.clip((values**2 > 0.5).sum(), 1, np.clip(samples // 3, 1, 30))))
        root, shares = root @ directions[:kept].T / values[:kept], values[:kept] ** 2
    check = principal_directions(inputs.values, checked) if checked else None
    dof = max(samples - 1, 1)
    return Model(
        centre=inputs.centre,
        scale=inputs.scale,
        products=tuple(
            Product(variables=t, centre=c) for t, c in zip(terms, centre, strict=True) if len(t) > 1
        ),
        coefficients=spread(solution.slopes),
        intercept=problem.centre(problem.y - solution.residuals),
        rotation=spread(root) * np.sqrt(dof) if len(shares) else None,
        leverage_offset=recipe.intercept / samples,
        leverage_weights=shares / dof if len(shares) else None,
        loadings=None if check is None else check.T,
        residual_rotation=check,
    )
