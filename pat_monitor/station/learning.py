"""Keep each correction equal to a fold over its stored pairs, and put on record what comes of that."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from pat_monitor.chemometrics import drift
from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.calibration import Property
from pat_monitor.chemometrics.drift.validation import WINDOW, Validation, validate
from pat_monitor.chemometrics.status import UNUSABLE
from pat_monitor.config.streams import Mode
from pat_monitor.lab.alarms import contradicted
from pat_monitor.lab.correction import BEGINNING_US, Fold, Key, Track, digest
from pat_monitor.lab.versions import Version, absurdity, objection, standing
from pat_monitor.monitoring.lane import Lane
from pat_monitor.monitoring.monitor import Monitor
from pat_monitor.monitoring.results import DIAGNOSTICS, FROZEN, HALF_WIDTH, VALUE, offset
from pat_monitor.monitoring.stream import StreamState
from pat_monitor.store.corrections import CHECKPOINT_EVERY, Revision
from pat_monitor.store.labs import Outcome, StoredPair
from pat_monitor.store.readings import LATEST_US
from pat_monitor.store.store import Store

MONITOR = "monitor"  # who the journal names for what no person did
_MOST_LEARNED = 4 * CHECKPOINT_EVERY  # pairs, in one step
_MOST_LOADED = 8 * _MOST_LEARNED  # and in one start or reload
_FOLD_VERSION = 2  # raise it when a `Fold` keeps something new: older checkpoints are then learned afresh


class Learning:
    """Each method needs an open transaction on the records. Lanes change only once that is committed."""

    def __init__(self, store: Store, monitor: Monitor) -> None:
        self._store, self._monitor = store, monitor
        self._allowed = _MOST_LOADED

    def begin_loading(self) -> None:
        """The lanes that are loaded from now on share one bound on the pairs that they learn at once."""
        self._allowed = _MOST_LOADED

    def load(self, lane: Lane, before: Lane | None, now_us: int) -> None:
        """Give a new lane its tracks: those of the lane `before` it if they hold, else the store's."""
        columns = range(len(lane.calibration.properties))
        if before and before.tracks and all(_same_settings(before, lane, column) for column in columns):
            lane.set_tracks(before.tracks)
            return
        tracks = [self._stored(lane, column) for column in columns]
        lane.set_tracks(tuple(tracks))
        for column, track in enumerate(tracks):
            learned = self.relearn(lane, column, track, None, min(self._allowed, _MOST_LEARNED)).follow_mode()
            self._allowed = max(
                0, self._allowed - learned.fold.seen % CHECKPOINT_EVERY - learned.behind * _MOST_LEARNED
            )
            self.keep(lane, column, track, learned, MONITOR, f"the mode is {track.mode}", now_us)

    def _stored(self, lane: Lane, column: int) -> Track:
        """What is in force, with a fold that has seen nothing yet."""
        key = Key(lane.stream, lane.id, lane.calibration.properties[column].name)
        control, decided = self._store.corrections.decisions(key)
        last = next(iter(self._store.corrections.revisions(key, 1)), None)
        assert lane.lab is not None
        return Track(
            key=key,
            mode=lane.lab.mode,
            fold=_empty(lane, column),
            control=control,
            revision=last.number if last else 0,
            in_force=last.correction if last else None,
            in_force_digest=digest(last.correction if last else None),
            decided=decided,
        )

    def learn(self, stream: StreamState, changed: Mapping[str, Collection[int]], now_us: int) -> None:
        """Take in changes to samples, by property and sampling time, and go on with what is behind."""
        for lane in stream.lanes.values():
            for column, track in enumerate(lane.tracks):
                times_us, reset_us = changed.get(track.key.property, ()), track.control.reset_us
                for sampled_us in (time_us for time_us in times_us if time_us < reset_us):
                    self._fold(lane, column, track, track.fold, (sampled_us, sampled_us), None)
                from_us = min((time_us for time_us in times_us if time_us >= reset_us), default=LATEST_US)
                if from_us < LATEST_US or track.behind:
                    learned = self.relearn(lane, column, track, from_us).follow_mode()
                    self.keep(lane, column, track, learned, MONITOR, "the lab pairs changed", now_us)

    def relearn(
        self, lane: Lane, column: int, track: Track, from_us: int | None, most: int = _MOST_LEARNED
    ) -> Track:
        """Fold in up to `most` pairs from a sampling time on or, with None, from the last checkpoint.

        What is left makes the track `behind`, so that it holds up no live reading. A replay has time for all.
        """
        fold = track.fold
        if from_us is None or from_us <= fold.through_us:
            before_us, settings = LATEST_US if from_us is None else from_us, _settings(lane, column)
            checkpoint = self._store.corrections.rewind(
                track.key, settings, before_us, lane.calibration, column
            )
            fold = checkpoint or _empty(lane, column)
        if from_us is None or fold is not track.fold or track.behind:
            from_us = fold.through_us + 1
        fold, done = self._fold(
            lane,
            column,
            track,
            fold,
            (max(from_us, track.control.reset_us), LATEST_US),
            most if self._store.folder else None,
        )
        rows = self._store.labs.comparisons(track.key, track.control.reset_us, WINDOW)
        table = np.array(rows, np.float64).reshape(-1, 7).T
        return replace(
            track,
            fold=fold,
            behind=not done,
            validation=_validation(table, lane.calibration.properties[column], track.mode),
            lab_value=rows[-1][0] if rows else None,
            contradicted=contradicted(*table[[0, 3, 4], -2:].tolist()),
        )

    def keep(
        self, lane: Lane, column: int, old: Track, new: Track, who: str, why: str,
        now_us: int, shift: float | None = None,
    ) -> None:  # fmt: skip
        """Store a track's decisions and any new revision. `shift` is the revision's, if not the fold's."""
        store = self._store
        store.corrections.keep_decisions(new)
        if new.revision != old.revision:
            shift = 0.0 if new.in_force is None else new.fold.shift if shift is None else shift
            revision = Revision(
                number=new.revision, time_us=now_us, who=who, why=why, shift=shift, control=new.control,
                serial=store.labs.last_serial(), correction=new.in_force,
            )  # fmt: skip
            store.corrections.add_revision(new.key, revision)
            store.journal.write(
                now_us, who, "correction revised", lane.stream, new.key.property, why, calibration=lane.id,
                revision=new.revision, shift=shift, pairs=new.fold.pairs, digest=new.in_force_digest,
            )  # fmt: skip

        def install() -> None:
            lane.set_tracks((*lane.tracks[:column], new, *lane.tracks[column + 1 :]))

        store.records.after_commit(install)

    def _fold(
        self, lane: Lane, column: int, track: Track, fold: Fold, span: tuple[int, int], most: int | None
    ) -> tuple[Fold, bool]:
        """Also says whether it reached the end of the span."""
        labs, key = self._store.labs, track.key
        outcomes: list[Outcome] = []
        for pair in labs.pairs(key.stream, key.calibration, *span):
            if len(outcomes) == most:
                labs.set_outcomes(key, span[0], fold.through_us, outcomes)
                return fold, False
            if versions := labs.versions_of(key.stream, key.property, pair.sampled_us):
                fold, outcome = self._step(lane, column, track, fold, pair, versions)
                outcomes.append(outcome)
                if fold.seen % CHECKPOINT_EVERY == 0 and pair.sampled_us >= track.control.reset_us:
                    self._store.corrections.add_checkpoint(key, _settings(lane, column), fold)
        labs.set_outcomes(key, *span, outcomes)
        return fold, True

    def _step(
        self, lane: Lane, column: int, track: Track, fold: Fold, pair: StoredPair, versions: list[Version]
    ) -> tuple[Fold, Outcome]:
        version, known = standing(versions), lane.calibration.properties[column]
        sampled_us, value = pair.sampled_us, version.value
        held = (
            objection(version, known.unit)
            or pair.held
            or track.control.objection(min(pair.reading_us, sampled_us), versions)
        )
        features = self._features(lane, column, pair)
        if features is None or pair.numbers is None:
            held = held or "its spectrum no longer suits the calibration"
            outcome = Outcome(sampled_us=sampled_us, reading_us=pair.reading_us, value=value, held=held)
            return fold.pass_over(sampled_us, track.control), outcome
        published = np.frombuffer(pair.numbers, "<f8")[offset(column) :].tolist()
        held = held or absurdity(value, published[FROZEN], known.low, known.high)
        shift, half_width = fold.learner.correction.apply(features)
        outcome = Outcome(
            sampled_us=sampled_us,
            reading_us=pair.reading_us,
            value=value,
            held=held or ("correction is off" if track.mode == "off" else None),
            valid=held is None,
            frozen=published[FROZEN],
            frozen_half_width=float(features.half_width[0]),
            corrected=published[VALUE],
            corrected_half_width=published[HALF_WIDTH],
            proposed=published[FROZEN] + float(shift[0]),
            proposed_half_width=float(half_width[0]),
        )
        if outcome.held or value is None:
            return fold.pass_over(sampled_us, track.control), outcome
        fold = fold.learn(
            features, value, sampled_us, lane.limits[column], track.control, lane.calibration, column
        )
        return fold, replace(outcome, weight=fold.learner.weight)

    def _features(self, lane: Lane, column: int, pair: StoredPair) -> drift.Features | None:
        if pair.inputs is None or pair.numbers is None:
            return None
        # The reading was scored once already, so any resampling that it needs was allowed.
        binding = self._monitor.banks.binding(lane.calibration, pair.inputs.layout, resample=True)
        if binding.bank is None:
            return None
        scores = binding.bank.score(pair.inputs.data, [binding.place])
        if scores.status[0] & UNUSABLE:
            return None
        features = drift.Features.of(scores, column, np.array([pair.reading_us / 1e6]))
        # A window's mean spectrum is less noisy than any reading, so take the means of their own numbers.
        numbers = np.frombuffer(pair.numbers, "<f8")
        frozen_at, q_at = offset(column) + FROZEN, DIAGNOSTICS.index("q")
        q = None if features.q is None else numbers[q_at : q_at + 1]
        return replace(features, frozen=numbers[frozen_at : frozen_at + 1], q=q)

    def reset(
        self, stream: StreamState, name: str | None, reset_us: int, who: str, why: str, now_us: int
    ) -> None:
        """Forget what was learned before a time, for one property or for all."""
        self._store.corrections.reset_all(stream.name, name, reset_us)
        self._store.journal.write(
            now_us, who, "correction reset", stream.name, name or "", why, from_us=reset_us
        )
        for lane in stream.lanes.values():
            for column, track in enumerate(lane.tracks):
                if name in (None, track.key.property):
                    control = replace(track.control, reset_us=max(reset_us, track.control.reset_us))
                    new = self.relearn(lane, column, replace(track, control=control), BEGINNING_US)
                    # What the pairs since the reset propose still needs its approval.
                    new = new.adopt() if new.mode == "automatic" and not new.behind else new.enforce(None, "")
                    self.keep(lane, column, track, new, who, why, now_us)


def _empty(lane: Lane, column: int) -> Fold:
    assert lane.lab is not None
    return Fold(learner=drift.start(lane.lab.method, lane.calibration, column, lane.lab.forgetting))


def _settings(lane: Lane, column: int) -> str:
    """All that a checkpoint depends on, besides the pairs and the operators' actions."""
    lab, caps = lane.lab, lane.limits[column]
    assert lab is not None
    return json.dumps(
        [
            _FOLD_VERSION,
            drift.LEARNER_VERSION,
            lab.method,
            lab.forgetting,
            lab.mode == "off",
            caps.cap,
            caps.step_cap,
        ]
    )


def _same_settings(before: Lane, lane: Lane, column: int) -> bool:
    assert lane.lab is not None
    return before.tracks[column].mode == lane.lab.mode and _settings(before, column) == _settings(
        lane, column
    )


def _validation(table: Floats, known: Property, mode: Mode) -> dict[str, Validation]:
    # In automatic mode the proposal is what is published.
    kinds = ("frozen", "corrected", "proposed")[: 3 if mode in ("approve", "shadow") else 2]
    return {
        kind: validate(table[2 * place + 1], table[0], table[2 * place + 2], known.error, known.dof)
        for place, kind in enumerate(kinds)
    }
