"""A copy of every calibration that has run, so that stored results can always be explained."""

from functools import cache, lru_cache

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.errors import InputError
from pat_monitor.files.calibration_file import parse_calibration
from pat_monitor.monitoring.stuck_tags import Habit, tag_habits
from pat_monitor.store.database import Database


class Archive:
    """Calibration files by id."""

    def __init__(self, records: Database) -> None:
        self._records = records
        self.load = lru_cache(maxsize=8)(self._load)
        self.tag_habits = cache(self._tag_habits)

    def add(self, id: str, name: str, file: bytes) -> None:
        self._records.execute("INSERT OR IGNORE INTO calibrations VALUES (?, ?, ?)", id, name, file)

    def names(self) -> dict[str, str]:
        """By id."""
        return dict(self._records.execute("SELECT id, name FROM calibrations"))

    def file(self, id: str) -> bytes:
        data: bytes | None = self._records.value("SELECT file FROM calibrations WHERE id = ?", id)
        if data is None:
            raise InputError(
                f"{self._records.path} lacks calibration {id}. Restore the state folder from a backup."
            )
        return data

    def _tag_habits(self, id: str) -> dict[str, Habit]:
        return tag_habits(parse_calibration(self.file(id), f"the stored calibration {id}"))

    def _load(self, id: str) -> Calibration:
        return parse_calibration(self.file(id), f"the stored calibration {id}", samples=False)
