"""What is checked before a fit: that the recipe makes sense, and which samples can be used."""

from dataclasses import fields

import numpy as np

from pat_monitor.chemometrics.arrays import Bools, Floats
from pat_monitor.chemometrics.fitting.design import name_some
from pat_monitor.chemometrics.fitting.validation import Trial
from pat_monitor.chemometrics.recipe import Recipe
from pat_monitor.chemometrics.samples import Samples
from pat_monitor.chemometrics.scorer import FEWEST_FLAT
from pat_monitor.errors import InputError, raise_problems

_MLR_ONLY = ("variables", "degree", "interactions", "ridge", "priors", "robust", "select", "max_terms")
_LARGEST = 1e100  # squares and their products must stay finite


def check_recipe(samples: Samples, recipe: Recipe) -> None:
    """Refuse choices that contradict each other or the samples. No choice is silently ignored."""
    method, default = recipe.method, Recipe()
    changed = {f.name for f in fields(recipe) if getattr(recipe, f.name) != getattr(default, f.name)}
    labels = set(samples.labels)
    faults = [
        (
            method != "pca" and not samples.targets,
            "there is no target. Name one (--target), or use --method pca.",
        ),
        (
            method == "pca" and samples.targets,
            "PCA has no target. Leave --target out, or choose another method.",
        ),
        (samples.axis is None and (recipe.preprocess or recipe.search), "preprocessing needs a spectrum."),
        (recipe.search and method not in ("pls", "pcr"), "the search over preprocessing is for PLS and PCR."),
        (
            not recipe.intercept and method not in ("mlr", "cls"),
            "only MLR and CLS can go without an intercept.",
        ),
        (samples.weights is not None and method != "mlr", "sample weights are for MLR (--method mlr)."),
        (recipe.components and method == "cls", "CLS has one component a target. Leave --components out."),
        (recipe.scale_targets and method != "pls", "only PLS can scale its targets."),
        (recipe.interactions and recipe.degree < 2, "interactions need a degree of 2 or more (--degree)."),
        (
            recipe.p_enter > recipe.p_remove,
            "p-enter must not be above p-remove, or terms go in and out for ever.",
        ),
        (recipe.warning_level > recipe.alarm_level, "the warning level must not be above the alarm level."),
        (
            not recipe.select and changed & {"criterion", "p_enter", "p_remove", "max_terms"},
            "a criterion, p-value or most terms needs a selection (--select).",
        ),
        (
            recipe.cv == "groups" and not samples.groups and len(labels) == len(samples),
            "cross-validation by group needs a column of groups (--group), or repeated sample ids.",
        ),
        (
            len(samples.targets) > 1 and changed & {"select", "robust", "priors"},
            "selection, robust fitting and priors take one target. Make a calibration for each.",
        ),
        *(
            (
                method != "mlr",
                f"{name.replace('_', ' ')} is an option of MLR (--method mlr), not of {method}.",
            )
            for name in _MLR_ONLY
            if name in changed
        ),
        *(
            (name not in samples.targets, f"there is a unit for {name!r}, which is no target.")
            for name in recipe.units
        ),
        *((name not in labels, f"there is no sample {name!r} to exclude.") for name in recipe.exclude),
        *(
            (name in samples.tags, f"{name!r} can't be both a target and an input.")
            for name in samples.targets
        ),
    ]
    raise_problems("the calibration", [text for found, text in faults if found])


def usable_samples(samples: Samples, recipe: Recipe) -> tuple[Samples, list[str]]:
    """Leave out the excluded samples, and those that can't be fitted. Return the rest, and warnings."""
    excluded = set(recipe.exclude)
    kept, warnings = np.array([label not in excluded for label in samples.labels], bool), []

    def leave_out(bad: Bools | np.bool_, why: str) -> None:
        if len(rows := np.flatnonzero(bad & kept)):
            names = name_some([samples.labels[row] for row in rows])
            warnings.append(f"Left out {len(rows)} of {len(samples)} samples {why}: {names}.")
            kept[rows] = False

    def wild(values: Floats) -> Bools:
        tame: Bools = np.abs(values) < _LARGEST
        return ~tame

    if samples.weights is not None:
        if ((wild(samples.weights) | (samples.weights < 0)) & kept).any():
            raise InputError(
                "every sample weight must be a number, zero or more. Fill in or correct the column."
            )
        leave_out(samples.weights == 0, "with a weight of zero")
    for names, values in ((samples.targets, samples.references), (samples.tags, samples.tag_values)):
        for column, name in enumerate(names):
            assert values is not None
            leave_out(wild(values[:, column]), f"without a value for {name}")
    if samples.spectra is not None and len(samples):
        if samples.spectra.shape[1] >= FEWEST_FLAT:
            leave_out((samples.spectra == samples.spectra[:, :1]).all(axis=1), "with a flat spectrum")
        trial = Trial(samples=samples, recipe=recipe)
        bad = wild(trial.preprocessed.spectra).any(axis=1)
        leave_out(bad, "whose spectrum has an empty or infinite value, before or after preprocessing")

    fewest = max(len(samples.targets), 1) if recipe.method == "cls" and not recipe.intercept else 3
    if kept.sum() < fewest:
        raise InputError(
            " ".join([f"a calibration needs {fewest} usable samples, but has {kept.sum()}.", *warnings])
        )
    usable = samples if kept.all() else samples.take(np.flatnonzero(kept))
    if usable.references is not None and recipe.intercept:
        still = [name for name, y in zip(usable.targets, usable.references.T, strict=True) if np.ptp(y) == 0]
        raise_problems(
            "the targets", [f"{name} is the same in every sample, so it can't be fitted." for name in still]
        )
    return usable, warnings
