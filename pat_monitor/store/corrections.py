"""Each correction's revisions, operators' actions, and checkpoints of its learning."""

import json
from dataclasses import dataclass, fields

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.drift import Correction, correction_from_bytes, learner_from_bytes
from pat_monitor.lab.confirmation import Confirmation
from pat_monitor.lab.correction import BEGINNING_US, Control, Fold, Key, Track
from pat_monitor.store.database import Database
from pat_monitor.store.labs import OF_KEY

CHECKPOINT_EVERY = 16  # pairs
_RECENT_CHECKPOINTS, _LASTING_EVERY = 8, 1024
_PLAIN = [field.name for field in fields(Fold) if field.name not in ("learner", "accepted", "confirmation")]


@dataclass(frozen=True, kw_only=True)
class Revision:
    number: int
    time_us: int
    who: str
    why: str
    shift: float  # at the last paired reading
    control: Control
    serial: int  # of the last lab version that was known
    correction: Correction | None


def _control(text: str) -> Control:
    parts = json.loads(text)
    return Control(
        reset_us=parts["reset_us"],
        released_us=tuple(parts["released_us"]),
        set_aside=tuple(map(tuple, parts["set_aside"])),
    )


def _correction(data: bytes | None) -> Correction | None:
    return None if data is None else correction_from_bytes(data)


def _bytes(correction: Correction | None) -> bytes | None:
    return None if correction is None else correction.to_bytes()


class Corrections:
    def __init__(self, records: Database) -> None:
        self._records = records

    def decisions(self, key: Key) -> tuple[Control, str]:
        """A track's `control` and `decided`."""
        for control, decided in self._records.execute(
            f"SELECT control, decided FROM tracks WHERE {OF_KEY}", *key
        ):
            return _control(control), decided
        return Control(), ""

    def keep_decisions(self, track: Track) -> None:
        control = json.dumps(vars(track.control))
        self._records.execute("REPLACE INTO tracks VALUES (?,?,?,?,?)", *track.key, control, track.decided)

    def add_revision(self, key: Key, revision: Revision) -> None:
        packed = {"control": json.dumps(vars(revision.control)), "correction": _bytes(revision.correction)}
        self._records.insert("revisions", key._asdict() | vars(revision) | packed)

    def revisions(self, key: Key, count: int, through: int = 2**62) -> list[Revision]:
        """Newest first, from the revision numbered `through`."""
        rows = self._records.execute(
            "SELECT number, time_us, who, why, shift, control, serial, correction FROM revisions"
            f" WHERE {OF_KEY} AND number <= ? ORDER BY number DESC LIMIT ?",
            *(*key, through, count),
        )
        return [
            Revision(
                number=number, time_us=time_us, who=who, why=why, shift=shift,
                control=_control(control), serial=serial, correction=_correction(correction),
            )
            for number, time_us, who, why, shift, control, serial, correction in rows
        ]  # fmt: skip

    def any_revision(self, stream: str) -> bool:
        """Whether a correction has ever been in force on a stream."""
        return bool(self._records.value("SELECT 1 FROM revisions WHERE stream = ? LIMIT 1", stream))

    def add_checkpoint(self, key: Key, settings: str, fold: Fold) -> None:
        plain = json.dumps(
            {name: getattr(fold, name) for name in _PLAIN} | {"confirmation": vars(fold.confirmation)}
        )
        self._records.execute(
            "REPLACE INTO checkpoints VALUES (?,?,?,?,?,?,?,?,?)",
            *(
                *key,
                fold.through_us,
                fold.seen,
                settings,
                plain,
                fold.learner.to_bytes(),
                _bytes(fold.accepted),
            ),
        )
        self._records.execute(
            f"DELETE FROM checkpoints WHERE {OF_KEY} AND seen <= ? AND seen % ? != 0",
            *(*key, fold.seen - _RECENT_CHECKPOINTS * CHECKPOINT_EVERY, _LASTING_EVERY),
        )

    def outdate(self, stream: str, name: str | None, sampled_us: int) -> None:
        """A sample changed, for one property or all. Calibrations that aren't running must relearn too."""
        self._records.execute(
            "DELETE FROM checkpoints"
            " WHERE stream = ?1 AND (?2 IS NULL OR property = ?2) AND through_us >= ?3",
            *(stream, name, sampled_us),
        )

    def reset_all(self, stream: str, name: str | None, reset_us: int) -> None:
        """Note a reset for every calibration that has run on a stream, in case it returns."""
        self.outdate(stream, name, BEGINNING_US)
        self._records.execute(
            "UPDATE tracks"
            " SET control = json_set(control, '$.reset_us', max(?3, json_extract(control, '$.reset_us')))"
            " WHERE stream = ?1 AND (?2 IS NULL OR property = ?2)",
            *(stream, name, reset_us),
        )

    def rewind(
        self, key: Key, settings: str, before_us: int, calibration: Calibration, column: int
    ) -> Fold | None:
        """Drop the checkpoints outdated by a change at `before_us` or by `settings`. Return the newest."""
        self._records.execute(
            f"DELETE FROM checkpoints WHERE {OF_KEY} AND (through_us >= ? OR settings != ?)",
            *key,
            before_us,
            settings,
        )
        query = (
            f"SELECT fold, learner, accepted FROM checkpoints WHERE {OF_KEY} ORDER BY through_us DESC LIMIT 1"
        )
        for plain, learner, accepted in self._records.execute(query, *key):
            restored = learner_from_bytes(learner, calibration, column)
            parts = json.loads(plain)
            kept = parts.pop("confirmation")
            confirmation = Confirmation(
                **kept | {key: tuple(kept[key]) for key in kept if isinstance(kept[key], list)}
            )
            return Fold(learner=restored, accepted=_correction(accepted), confirmation=confirmation, **parts)
        return None
