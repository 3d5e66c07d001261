"""What Delta and Iceberg have in common."""

from collections.abc import Callable
from typing import NamedTuple

from ebbline.common.deadlines import Overdue, T, within
from ebbline.common.errors import Unmeasurable, install_hint
from ebbline.common.secrets import scrub

METADATA_SECONDS = 600


class LakeTable(NamedTuple):
    """One version of it, which never changes."""

    identity: str  # of the table, which a new one in its place does not share
    version: int
    rows: Callable[[], object]  # for an engine to attach
    shown: str


def guarded(extra: str, name: str, call: Callable[[], T]) -> T:
    try:
        return within(METADATA_SECONDS, call)
    except ImportError:
        raise Unmeasurable("not_supported", f"{name} cannot be read. {install_hint(extra)}.") from None
    except Overdue as error:
        raise Unmeasurable("timeout", f"{name} cannot be read: {error}.") from None
    except Unmeasurable:
        raise
    except Exception as error:  # these libraries have no common base for their errors
        cause = scrub(" ".join(str(error).split()))[:400].rstrip(".") or type(error).__name__
        raise Unmeasurable("unreadable_file", f"{name} cannot be read: {cause}.") from None
