"""Poll a folder of spectra or of lab exports, and remember which files are done with."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from pat_monitor.acquisition.events import Delivery, Trouble
from pat_monitor.config.folders import Folder, LabFolder
from pat_monitor.lab.versions import Origin
from pat_monitor.station.station import Station
from pat_monitor.web.vitals import now

if TYPE_CHECKING:
    from pat_monitor.files.folders import WatchedFolder

log = logging.getLogger(__name__)

_POLL_S = 1.0


class Watched(NamedTuple):
    """A folder that a stream reads."""

    stream: str
    settings: Folder | LabFolder
    names: tuple[str, ...]  # the tags or the properties to look for


def folders_of(station: Station) -> dict[str, Watched]:
    """By source."""
    found = {}
    for name, stream in station.streams.items():
        if stream.settings.folder:
            found[f"streams.{name}.folder"] = Watched(name, stream.settings.folder, stream.input.tag_names)
        if stream.settings.lab and stream.settings.lab.folder:
            found[f"streams.{name}.lab.folder"] = Watched(name, stream.settings.lab.folder, stream.properties)
    return found


def open_folder(watched: Watched, seen: Mapping[str, Any], *, patient: bool = False) -> "WatchedFolder":
    """Only a `patient` reader waits for a faulty file, in case its writer has merely paused."""
    from pat_monitor.files.folders import SpectraFolder  # a site without folders saves their memory
    from pat_monitor.files.lab_folder import LabExports

    stream, settings, names = watched
    if isinstance(settings, LabFolder):
        return LabExports(stream, settings, names, seen, patient=patient)
    return SpectraFolder(stream, settings, names, seen, patient=patient)


async def watch(
    station: Station, source: str, watched: Watched, deliver: Callable[[Delivery, str, Origin], None]
) -> None:
    stream, settings, names = watched
    store, topic = station.store, f"files of {source}"
    seen, old_topic = store.notes.all(topic), None
    if isinstance(settings, LabFolder):
        old_topic = f"{topic} for {sorted(names)} at {settings.sample_point}"  # where release 0.1.0 kept them
        seen = store.notes.all(old_topic) | seen
    folder = open_folder(watched, seen, patient=True)
    marks: dict[str, Any] = {}
    # Its own thread, so that a share that hangs holds up nothing else.
    thread = ThreadPoolExecutor(1, source)
    try:
        while True:
            news = await asyncio.get_running_loop().run_in_executor(thread, folder.poll)
            deliver(news.delivery, source, "folder")
            marks |= {**dict.fromkeys(news.gone), **news.marks}
            if marks and station.caught_up:
                with station.storage.attempt(now()):
                    with store.records.transaction():
                        for name, mark in marks.items():
                            store.notes.put(topic, name, mark)
                            if old_topic:
                                store.notes.put(old_topic, name, None)
                    marks = {}
            await asyncio.sleep(0 if news.marks else _POLL_S)
    except Exception as error:
        log.exception("%s: an unexpected fault", source)
        problem = f"{settings.path} is no longer watched, after {error!r}. Restart the monitor."
        lab = isinstance(settings, LabFolder)
        trouble = Trouble(kind="lab_source" if lab else "node", subject=stream, problem=problem)
        deliver(Delivery(troubles=[trouble]), source, "folder")
    finally:
        thread.shutdown(wait=False)
