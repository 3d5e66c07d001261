"""Faults that raised no incident, as people report them."""

from ebbline.common.errors import EbblineError, NotFound
from ebbline.common.secrets import scrub
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import SERVICE
from ebbline.store.records import Miss
from ebbline_router.incidents import NEW


def report(context: Context, dataset: str, text: str, author: str) -> None:
    """The same words from the same person on the same day are one report."""
    context.config.dataset(dataset)
    if not (note := scrub(text).strip()):
        raise EbblineError("say what was wrong, and when")
    with context.store.write(SERVICE) as db:
        same, now = t.misses.last(db, dataset=dataset, note=note, author=author, withdrawn_by=None), context.clock()
        if not same or (now - same.at).days:
            t.misses.add(db, Miss(NEW, dataset, note, author, now))


def withdraw(context: Context, number: int, author: str) -> None:
    with context.store.write(SERVICE) as db:
        if not 0 < number < 2**63 or not (row := t.misses.last(db, id=number)):
            raise NotFound(f"no report {number} of a missed fault")
        t.misses.change(db, row, row._replace(withdrawn_by=row.withdrawn_by or author))
