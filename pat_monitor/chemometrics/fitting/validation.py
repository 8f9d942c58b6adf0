"""Cross-validation. Whatever learns from the samples is fitted afresh inside each fold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import fdtri

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.fitting import latent, mlr, pls
from pat_monitor.chemometrics.fitting.design import Design
from pat_monitor.chemometrics.fitting.folds import Folds, make_folds, number_groups
from pat_monitor.chemometrics.fitting.limits import cover
from pat_monitor.chemometrics.fitting.preprocessing import Preprocessed, start_preprocessing, usual_choices
from pat_monitor.chemometrics.model import PREDICTIONS, Model
from pat_monitor.chemometrics.recipe import Recipe
from pat_monitor.chemometrics.samples import Samples
from pat_monitor.chemometrics.steps import Grid

Progress = Callable[[str, int, int], None]  # the stage, and how many of its rounds are done of how many


def no_progress(stage: str, done: int, total: int) -> None:
    """Report to nobody."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One recipe on one set of usable samples."""

    samples: Samples
    recipe: Recipe
    progress: Progress = no_progress

    @cached_property
    def shared(self) -> Preprocessed:
        """The spectra after the steps that are the same in every fold."""
        if self.samples.axis is None or self.samples.spectra is None:
            return Preprocessed(spectra=np.empty((len(self.samples), 0)), grid=Grid(np.empty(0)))
        return start_preprocessing(self.recipe.preprocess, self.samples.axis, self.samples.spectra)

    @cached_property
    def preprocessed(self) -> Preprocessed:
        return self.shared.advance(slice(None))

    @cached_property
    def design(self) -> Design:
        return self._design(self.preprocessed)

    @cached_property
    def groups(self) -> Ints:
        """Samples that share an id are replicates, unless groups say otherwise."""
        labels = self.samples.groups or self.samples.ids
        return np.arange(len(self.samples)) if labels is None else number_groups(labels)

    @cached_property
    def folds(self) -> Folds:
        return make_folds(self.groups, self.recipe)

    @cached_property
    def blocks(self) -> Folds:
        """The folds that limits come from, whichever scheme measures the error."""
        if self.recipe.cv == "blocks" and self.recipe.folds == Recipe().folds:
            return self.folds
        return make_folds(self.groups, Recipe())

    def _design(self, preprocessed: Preprocessed) -> Design:
        samples, spectra = self.samples, preprocessed.spectra
        return Design(
            variables=spectra if samples.tag_values is None else np.hstack([spectra, samples.tag_values]),
            y=np.empty((len(samples), 0)) if samples.references is None else samples.references,
            weights=samples.weights,
            axis=preprocessed.grid.axis,
            tags=samples.tags,
            targets=samples.targets,
        )

    def splits(self, folds: Folds, stage: str) -> Iterator[tuple[Design, Floats]]:
        """Yield each fold's training design, and the variables of the samples that it leaves out."""
        for done, test in enumerate(folds.tests):
            self.progress(stage, done, len(folds.tests))
            train = folds.training(test)
            design = self._design(self.shared.advance(train)) if self.shared.left else self.design
            yield design.take(train), design.variables[test]

    def most_components(self) -> int:
        """The most components that every fold can fit and still leave a residual."""
        variables = self.design.variables.shape[1] - (self.recipe.method in ("pca", "mlr"))
        wanted = max(self.recipe.max_components, self.recipe.components or 0)
        return max(min(wanted, variables, self.folds.fewest_training - 2), self.recipe.components or 1)

    def errors_by_size(self) -> Floats:
        """Return the cross-validated errors with each number of components: (components, rows, targets)."""
        recipe, design, folds, most = self.recipe, self.design, self.folds, self.most_components()
        if recipe.method in ("pca", "mlr"):
            splits = self.splits(folds if recipe.method == "pca" else self.blocks, "Choosing components")
            return np.concatenate([latent.reconstruction_errors(*s, recipe, most) for s in splits], axis=1)
        if (
            recipe.method == "pls"
            and not (self.shared.left or recipe.scale_targets)
            and (recipe.scale or not design.scales_tags(recipe))
            and not (recipe.scale and design.constant().any())
            and pls.batches_folds(*design.variables.shape, scale=recipe.scale)
        ):
            self.progress("Cross-validating", 0, 1)
            predicted = pls.cross_validate(design.variables, design.y, folds.tests, most, scale=recipe.scale)
        else:
            splits = self.splits(folds, "Cross-validating")
            predicted = np.concatenate([latent.predict_each_size(*s, recipe, most) for s in splits], axis=1)
        return predicted - design.y[folds.rows]

    def choose_components(self, errors: Floats) -> int:
        return self.recipe.components or int(self._fewest(self.relative_press(errors))) + 1

    def _fewest(self, press: Floats) -> Ints:
        """Return the first size whose error is not clearly above the least (Haaland and Thomas, 1988)."""
        count = len(np.unique(self.groups))
        enough = press.min(axis=0) * fdtri(count, count, 0.75) + 1e-20 * press.max(axis=0)
        first: Ints = np.argmax(press <= enough, axis=0)
        return first

    def errors_of_choice(self, errors: Floats) -> Floats:
        """Return each fold's errors at the size that the other folds choose: (rows, targets)."""
        sizes = list(map(len, self.folds.tests))
        own = np.add.reduceat(self.relative_press(errors[:, :, None]), np.cumsum([0, *sizes[:-1]]), axis=1)
        chosen = self._fewest(np.maximum(own.sum(axis=1, keepdims=True) - own, 0))
        return errors[np.repeat(chosen, sizes), np.arange(sum(sizes))]

    def relative_press(self, errors: Floats) -> Floats:
        """Average (..., rows, targets) to mean squares, with each target in units of its own variance."""
        squares = (errors**2).mean(axis=-2)
        if self.recipe.method in ("pls", "pcr"):
            variance = self.design.y.var(axis=0)
            squares = squares / np.where(variance > 0, variance, 1)
        press: Floats = squares.mean(axis=-1)
        return press

    def fit_model(self, design: Design, components: int, *, final: bool) -> Model:
        if self.recipe.method == "mlr":
            regression = self.regression if final else mlr.regress(design, self.recipe, final=False)
            return mlr.regression_model(design, self.recipe, regression, components)
        if self.recipe.method == "cls":
            return latent.fit_cls(design, self.recipe, strict=final)
        return latent.fit_latent(design, self.recipe, components)

    @cached_property
    def regression(self) -> mlr.Regression:
        return mlr.regress(self.design, self.recipe, final=True)

    def left_out(self, components: int, folds: Folds, stage: str) -> Floats:
        """Return the diagnostics and predictions of the samples that each fold leaves out."""
        tables = []
        for train, new in self.splits(folds, stage):
            model = self.fit_model(train, components, final=False)
            if folds is self.blocks:
                model = with_neighbours(model, train.variables)
            tables.append(model.kernel().measure(new)[2])
        return np.concatenate(tables)

    def search(self) -> tuple["Trial", dict[str, float]]:
        """Return the simplest usual preprocessing that is about as good as the best, and every error."""
        shortest = min(piece.stop - piece.start for piece in self.preprocessed.grid.pieces(0))
        choices = usual_choices(shortest) if len(self.preprocessed.grid) >= 10 else [()]
        press = {}
        for done, choice in enumerate(choices):
            self.progress("Trying preprocessing", done, len(choices))
            trial = replace(self._with(choice), progress=no_progress)
            if np.isfinite(trial.design.variables).all():
                errors = trial.errors_by_size()
                press[choice] = float(trial.relative_press(errors[trial.choose_components(errors) - 1]))
        best = next(choice for choice, value in press.items() if value <= 1.02 * min(press.values()))
        return self._with(best), {" ".join(choice) or "none": value**0.5 for choice, value in press.items()}

    def _with(self, steps: tuple[str, ...]) -> "Trial":
        return replace(
            self, recipe=replace(self.recipe, preprocess=self.recipe.preprocess + steps, search=False)
        )

    def errors_of_search(self) -> Floats:
        """Cross-validate the search itself, in the order of `blocks`: the winner's own error is too low."""
        errors = []
        for done, test in enumerate(self.blocks.tests):
            self.progress("Cross-validating the search", done, len(self.blocks.tests))
            training = self.samples.take(self.blocks.training(test))
            inner, _ = Trial(samples=training, recipe=self.recipe).search()
            components = inner.choose_components(inner.errors_by_size())
            outer = Trial(samples=self.samples, recipe=inner.recipe)
            predicted = outer.left_out(components, Folds(samples=len(self.samples), tests=[test]), "")
            errors.append(predicted[:, PREDICTIONS:] - self.design.y[test])
        return np.concatenate(errors)


def with_neighbours(model: Model, variables: Floats) -> Model:
    """Store the calibration samples' scores, for the nearest-neighbour distance."""
    if not model.components:
        return model
    kernel = model.kernel()
    scores = kernel.terms(variables)[1] @ kernel.projection[: model.components].T
    return replace(model, neighbours=cover(scores))
