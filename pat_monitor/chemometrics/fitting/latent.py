"""PLS, PCR, PCA and CLS: the methods that project the inputs onto a few directions."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.fitting import pls
from pat_monitor.chemometrics.fitting.design import Design, ScaledInputs, name_some
from pat_monitor.chemometrics.model import Model
from pat_monitor.chemometrics.recipe import Recipe
from pat_monitor.errors import InputError


def principal_directions(x: Floats, components: int) -> Floats:
    """Return the leading principal directions of x, (variables, at most `components`), of unit length."""
    wide = x.shape[1] > len(x)
    gram = x @ x.T if wide else x.T @ x
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=(max(len(gram) - components, 0), len(gram) - 1))
    vectors = vectors[:, values > 1e-14 * values[-1]][:, ::-1]
    if wide:
        vectors = np.linalg.qr(x.T @ vectors)[0]
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=0)[None], axis=0)
    return vectors * np.sign(largest)


def whiten(x: Floats, rotation: Floats) -> tuple[Floats, Floats]:
    """Make the scores `x @ rotation` uncorrelated, in order, with unit variance.

    Returns the new rotation and its scores, up to the first column that adds nothing.
    """
    scores = x @ rotation
    basis, triangle = np.linalg.qr(scores)
    pivots = np.diagonal(triangle)
    new = np.abs(pivots) > 1e-7 * np.linalg.norm(scores, axis=0)[: len(pivots)]
    kept = int(np.cumprod(new).sum())
    factor = np.sign(pivots[:kept]) * np.sqrt(max(len(x) - 1, 1))
    return rotation[:, :kept] @ np.linalg.inv(triangle[:kept, :kept]) * factor, basis[:, :kept] * factor


def directions(inputs: ScaledInputs, y: Floats, recipe: Recipe, components: int) -> tuple[Floats, Floats]:
    """Return the whitened rotation and scores of a PLS, PCR or PCA."""
    if recipe.method != "pls":
        return whiten(inputs.values, principal_directions(inputs.values, components))
    y = y - y.mean(axis=0)
    if recipe.scale_targets:
        y /= np.where(y.any(axis=0), y.std(axis=0), 1)
    return whiten(inputs.values, pls.rotation(inputs.values, y, components))


def fit_latent(design: Design, recipe: Recipe, components: int) -> Model:
    """Fit with `components` components, or as many as the data holds."""
    inputs = design.standardise(recipe)
    rotation, scores = directions(inputs, design.y, recipe, components)
    mean = design.y.mean(axis=0)
    coefficients = rotation @ (scores.T @ (design.y - mean)) / max(len(design) - 1, 1)
    return latent_model(inputs, rotation, scores, coefficients, mean, centred=True)


def latent_model(
    inputs: ScaledInputs,
    rotation: Floats,
    scores: Floats,
    coefficients: Floats,
    intercept: Floats,
    *,
    centred: bool,
) -> Model:
    """Complete a whitened rotation and its training scores with loadings and leverage."""
    samples, components = scores.shape
    share = 1 / max(samples - 1, 1)
    return Model(
        centre=inputs.centre,
        scale=inputs.scale,
        coefficients=coefficients,
        intercept=intercept,
        rotation=rotation,
        leverage_offset=centred / samples,
        leverage_weights=np.full(components, share),
        loadings=scores.T @ inputs.values * share if components < len(rotation) else None,
    )


def predict_each_size(train: Design, new: Floats, recipe: Recipe, components: int) -> Floats:
    """Predict `new` by PLS or PCR with 1 to `components` components: (components, rows, targets)."""
    inputs, mean = train.standardise(recipe), train.y.mean(axis=0)
    rotation, scores = directions(inputs, train.y, recipe, components)
    slopes = scores.T @ (train.y - mean) / max(len(train) - 1, 1)
    steps = np.zeros((components, len(new), len(mean)))
    steps[: len(slopes)] = (_as_inputs(new, inputs) @ rotation).T[:, :, None] * slopes[:, None]
    predictions: Floats = np.cumsum(steps, axis=0) + mean
    return predictions


def reconstruction_errors(train: Design, new: Floats, recipe: Recipe, components: int) -> Floats:
    """Return the error of predicting each input from the others by PCA: RMS as (components, rows, 1).

    A plain residual always shrinks with more components, because each input helps to predict itself.
    Dividing it by one less that input's own weight gives the error with the input left out.
    """
    inputs = train.standardise(recipe)
    residuals, own = _as_inputs(new, inputs), np.zeros(new.shape[1])
    errors = np.empty((components, len(new), 1))
    found = principal_directions(inputs.values, components).T
    for size in range(components):
        if size < len(found):
            residuals -= np.outer(residuals @ found[size], found[size])
            own += found[size] ** 2
        errors[size, :, 0] = np.sqrt(np.mean((residuals / np.maximum(1 - own, 1e-6)) ** 2, axis=1))
    return errors


def _as_inputs(variables: Floats, inputs: ScaledInputs) -> Floats:
    return (variables - inputs.centre) / (1.0 if inputs.scale is None else inputs.scale)


def fit_cls(design: Design, recipe: Recipe, *, strict: bool) -> Model:
    """Classical least squares: spectra = concentrations @ K, with a constant background unless uncentred."""
    inputs, mean = design.standardise(recipe), design.y.mean(axis=0) * recipe.intercept
    size = np.linalg.norm(design.y, axis=0)
    size[size == 0] = 1
    basis, values, mixes = np.linalg.svd((design.y - mean) / size, full_matrices=False)
    # Concentrations that sum to a constant lose one direction when centred. That does no harm.
    rank = int((values > 1e-8 * values[0]).sum())
    if strict and np.linalg.matrix_rank(design.y / size, rtol=1e-8) < len(size):
        raise InputError(
            f"the concentrations of {name_some(list(design.targets))} don't vary independently, so their "
            "spectra can't be told apart. Add mixtures in other proportions, or drop a target."
        )
    pure = basis[:, :rank].T @ inputs.values
    if strict and np.linalg.matrix_rank(pure, rtol=1e-10) < rank:
        raise InputError(
            f"the spectra of {name_some(list(design.targets))} can't be told apart on these inputs. "
            "Widen the range, or drop a target."
        )
    unmix = np.linalg.pinv(pure)
    coefficients = unmix @ (values[:rank, None] * mixes[:rank]) * size
    rotation, scores = whiten(inputs.values, unmix)
    model = latent_model(inputs, rotation, scores, coefficients, mean, centred=recipe.intercept)
    if model.loadings is None:
        return model
    # The residual is what the pure spectra leave, not what a regression on the scores would.
    return replace(model, loadings=np.linalg.pinv(rotation).astype(np.float64))
