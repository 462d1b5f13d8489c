"""Asks the kernel whether a program has a local file open for writing."""

import fcntl
import os
import signal
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from stat import S_IWUSR

# These refuse a lease whenever their server has not delegated the file, so a refusal says nothing.
_NETWORK_TYPES = ("nfs", "nfs4", "cifs", "smb3")


class OpenFiles:
    """Takes one snapshot of this machine's open files. Make a new one to look again."""

    def has_writer(self, path: str) -> bool | None:
        """Return whether the file is open for writing, or None where a writer could be out of sight."""
        if sys.platform != "linux":
            return None
        with suppress(OSError):  # Only a file's owner or root may take a lease, and not on every disk.
            if Path(path).stat().st_dev not in self._network_devices:
                return _refuses_read_lease(path)
        return True if self._written and os.path.realpath(path) in self._written else None

    @cached_property
    def _network_devices(self) -> set[int]:
        mounts = map(str.split, Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
        return {
            os.makedev(*map(int, fields[2].split(":")))
            for fields in mounts
            if fields[fields.index("-") + 1] in _NETWORK_TYPES
        }

    @cached_property
    def _written(self) -> set[str]:
        """Return the paths that are open for writing, in the processes that this user may inspect."""
        paths = set()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                for link in list((process / "fd").iterdir()):
                    with suppress(OSError):  # It was closed meanwhile.
                        if link.lstat().st_mode & S_IWUSR:
                            paths.add(str(link.readlink()))
        return paths


def _refuses_read_lease(path: str) -> bool:
    """Say whether Linux refuses a read lease. It grants one only if nobody, in any container, is writing."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        # A writer that opens the file just now sends us a signal. SIGIO would end the run; SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        # Closing is not enough if another thread has forked meanwhile.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
