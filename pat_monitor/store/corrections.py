"""Each correction's revisions, people's actions on it, and checkpoints of its learning."""

import json
from dataclasses import asdict, fields

from pat_monitor.acquisition.events import EARLIEST_US
from pat_monitor.chemometrics.drift import correction_from_bytes, learner_from_bytes
from pat_monitor.lab.confirmation import Confirmation
from pat_monitor.lab.correction import Control, Key, Progress, Revision, Subject, Track
from pat_monitor.lab.learning import CHECKPOINT_EVERY, Checkpoint
from pat_monitor.store.database import Database
from pat_monitor.store.labs import OF_KEY

_RECENT_CHECKPOINTS, _LASTING_EVERY = 8, 1024
# Checkpoints are only a cache, with the version of `Progress` in their key. So its field names can be theirs.
_PLAIN = [
    field.name for field in fields(Progress) if field.name not in ("learned", "accepted", "confirmation")
]


def _pack_control(control: Control) -> str:
    parts = {"reset_us": control.reset_us, "released_us": control.released_us, "set_aside": control.set_aside}
    return json.dumps(parts)


def _unpack_control(text: str) -> Control:
    parts = json.loads(text)
    return Control(
        reset_us=parts["reset_us"],
        released_us=tuple(parts["released_us"]),
        set_aside=tuple(map(tuple, parts["set_aside"])),
    )


class Corrections:
    """The corrections' part of the records."""

    def __init__(self, records: Database) -> None:
        self._records = records

    def decisions(self, key: Key) -> tuple[Control, str]:
        """A track's `control` and `decided`."""
        for control, decided in self._records.execute(
            f"SELECT control, decided FROM tracks WHERE {OF_KEY}", *key
        ):
            return _unpack_control(control), decided
        return Control(), ""

    def keep_decisions(self, track: Track) -> None:
        control = _pack_control(track.control)
        self._records.execute("REPLACE INTO tracks VALUES (?,?,?,?,?)", *track.key, control, track.decided)

    def add_revision(self, key: Key, one: Revision) -> None:
        self._records.execute(
            "INSERT INTO revisions VALUES (?,?,?,?,?,?,?,?,?,?,?)",
            *(*key, one.number, one.time_us, one.who, one.why, one.shift, _pack_control(one.control)),
            *(one.serial, one.correction and one.correction.to_bytes()),
        )

    def revisions(self, key: Key, count: int, through: int = 2**62) -> list[Revision]:
        """Newest first, from the revision numbered `through`."""
        rows = self._records.execute(
            "SELECT number, time_us, who, why, shift, control, serial, correction FROM revisions"
            f" WHERE {OF_KEY} AND number <= ? ORDER BY number DESC LIMIT ?",
            *(*key, through, count),
        )
        return [
            Revision(
                number=number, time_us=time_us, who=who, why=why, shift=shift, serial=serial,
                control=_unpack_control(control), correction=correction and correction_from_bytes(correction),
            )
            for number, time_us, who, why, shift, control, serial, correction in rows
        ]  # fmt: skip

    def revision(self, key: Key, number: int = 2**62) -> Revision:
        """The one with this number; by default, the last."""
        return next(iter(self.revisions(key, 1, number)), Revision())

    def any_revision(self, stream: str) -> bool:
        """Whether a correction has ever been in force on a stream."""
        return bool(self._records.value("SELECT 1 FROM revisions WHERE stream = ? LIMIT 1", stream))

    def add_checkpoint(self, subject: Subject, checkpoint: Checkpoint) -> None:
        progress, learner = checkpoint
        plain = json.dumps(
            [{name: getattr(progress, name) for name in _PLAIN}, asdict(progress.confirmation)]
        )
        self._records.execute(
            "REPLACE INTO checkpoints VALUES (?,?,?,?,?,?,?,?,?)",
            *(*subject.key, progress.through_us, progress.seen, subject.fingerprint, plain),
            *(learner.to_bytes(), progress.accepted and progress.accepted.to_bytes()),
        )
        self._records.execute(
            f"DELETE FROM checkpoints WHERE {OF_KEY} AND seen <= ? AND seen % ? != 0",
            *(*subject.key, progress.seen - _RECENT_CHECKPOINTS * CHECKPOINT_EVERY, _LASTING_EVERY),
        )

    def rewind(self, subject: Subject, before_us: int) -> Checkpoint:
        """Drop the checkpoints that a change at `before_us`, or of settings, outdates. Return the newest."""
        outdated = f"DELETE FROM checkpoints WHERE {OF_KEY} AND (through_us >= ? OR settings != ?)"
        self._records.execute(outdated, *subject.key, before_us, subject.fingerprint)
        query = (
            f"SELECT fold, learner, accepted FROM checkpoints WHERE {OF_KEY} ORDER BY through_us DESC LIMIT 1"
        )
        for text, packed, accepted in self._records.execute(query, *subject.key):
            learner = learner_from_bytes(packed, subject.calibration, subject.column)
            plain, confirmation = json.loads(text)
            progress = Progress(
                learned=learner.correction,
                accepted=correction_from_bytes(accepted)
                if plain["held"] and accepted
                else accepted and learner.correction,
                confirmation=Confirmation(**confirmation),
                **plain,
            )
            return Checkpoint(progress, learner)
        return Checkpoint.first(subject)

    def outdate(self, stream: str, name: str | None, sampled_us: int) -> None:
        """A sample changed, for one property or all. Calibrations that aren't running must relearn too."""
        query = (
            "DELETE FROM checkpoints WHERE stream = ?1 AND (?2 IS NULL OR property = ?2) AND through_us >= ?3"
        )
        self._records.execute(query, stream, name, sampled_us)

    def reset_all(self, stream: str, name: str | None, reset_us: int) -> None:
        """Note a reset for every calibration that has run on a stream, in case it returns."""
        self.outdate(stream, name, EARLIEST_US)
        self._records.execute(
            "UPDATE tracks"
            " SET control = json_set(control, '$.reset_us', max(?3, json_extract(control, '$.reset_us')))"
            " WHERE stream = ?1 AND (?2 IS NULL OR property = ?2)",
            *(stream, name, reset_us),
        )
