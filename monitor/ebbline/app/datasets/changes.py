"""Lists the changes to how datasets are made, and records those that people report."""

from datetime import datetime

from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json, select_fields
from ebbline.sources.statements.masking import masked_text
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.record_table import Page
from ebbline_router.changes import Change
from ebbline_router.incidents import NEW


def _shown(change: Change) -> Json:
    return select_fields(change, "id dataset kind at columns effect summary accepted author diff")


def list_changes(context: Context, dataset: str | None, limit: int, offset: int = 0) -> Page[Json]:
    """Return the changes, the newest first. Those of a dataset that has left the config can still be asked for."""
    with context.store.read() as db:
        page = t.changes.newest_first(db, limit, offset, **({"dataset": dataset} if dataset else {}))
    if dataset and not page.total:
        context.config.dataset(dataset)  # This raises for a name that is not known.
    return Page(list(map(_shown, page.rows)), page.total)


def add_event(context: Context, dataset: str, note: str, author: str, at: datetime | None = None) -> Json:
    """Record a deploy of something that has no SQL, such as a loader."""
    context.config.dataset(dataset)
    if not note.strip():
        raise EbblineError("a change needs a note that says what was changed")
    at = at or context.clock()
    event = Change(NEW, dataset, "event", at, at, "unmeasured", masked_text(note.strip()), [], author=author)
    with context.store.write() as db:
        return _shown(t.changes.add(db, event))
