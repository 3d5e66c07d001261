"""Who holds a piece of work, and whether they still do."""

import os
import socket
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path

from ebbline.store.records import Job
from ebbline_router.routing_input import QueuedMessage


@cache
def _machine() -> str:
    """Name the space in which process ids are unique. Containers may share a host name, but not their ids."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{socket.gethostname()}/{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    return socket.gethostname()


def this_process() -> str:
    return f"{_machine()}:{os.getpid()}"


def is_held(row: Job | QueuedMessage, now: datetime) -> bool:
    """Tell whether a lease still holds. It ends on time, or at once if its holder on this machine has died."""
    if row.lease_until is None or not row.holder or row.lease_until <= now:
        return False
    machine, _, pid = row.holder.rpartition(":")
    if machine == _machine() and os.name == "posix":
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return True
