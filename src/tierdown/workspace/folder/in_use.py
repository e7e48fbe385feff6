"""Finds the databases and logs that another process is writing. To replace one would lose what it writes next."""

import os
import re
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_DATABASE_OR_LOG = re.compile(r"\.(db|sqlite3?|duckdb|log)(-wal|-shm|-journal|\.wal)?$|(^|/)nohup\.out$")
_COMPANION = re.compile(r"(-wal|-shm|-journal|\.wal)$")
_LISTING_SECONDS = 10


def is_database_or_log(path: str) -> bool:
    return _DATABASE_OR_LOG.search(path) is not None


def being_written(root: Path, paths: Collection[str]) -> set[str]:
    """Those of `paths` that another process has open for writing. A database and its journal count as one."""
    if not paths:
        return set()
    files = _from_proc(f"{root}/") if os.path.isdir("/proc/self/fdinfo") else _from_lsof(f"{root}/")
    written = {_COMPANION.sub("", file.removeprefix(f"{root}/")) for file in files}
    return {path for path in paths if _COMPANION.sub("", path) in written}


def _from_proc(prefix: str) -> list[str]:
    files = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        for link, file in open_in(process).items():
            with suppress(OSError):
                if file.startswith(prefix) and os.lstat(link).st_mode & 0o200:  # the link has the mode of the opening
                    files.append(file)
    return files


def open_in(process: str) -> dict[str, str]:
    """Each of a process's descriptors, as its link in /proc, with the file or socket that it leads to."""
    descriptors = []
    with suppress(OSError):  # it has ended, or is another user's
        descriptors = os.listdir(f"/proc/{process}/fd")
    found = {}
    for link in (f"/proc/{process}/fd/{descriptor}" for descriptor in descriptors):
        with suppress(OSError):
            found[link] = os.readlink(link)
    return found


def _from_lsof(prefix: str) -> list[str]:
    files = re.findall(r"(?m)^a[wu]\nn(.*)$", lsof("-Fan", "-u", str(os.getuid())))
    return [file for file in files if file.startswith(prefix)]


def lsof(*options: str) -> str:
    return printed_by("lsof", "-nPw", *options)


def printed_by(*command: str) -> str:
    """What it prints, or nothing if it cannot be run."""
    with suppress(OSError, subprocess.TimeoutExpired):
        return os.fsdecode(subprocess.run(command, capture_output=True, timeout=_LISTING_SECONDS, check=False).stdout)
    return ""
