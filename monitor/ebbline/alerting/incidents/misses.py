"""Takes people's reports of faults that raised no incident."""

from ebbline.common.errors import EbblineError, NotFound
from ebbline.common.secrets import scrub
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.incidents import possible_ids
from ebbline.store.locks import SERVICE
from ebbline.store.records import Miss
from ebbline_router.incidents import NEW


def report(context: Context, dataset: str, text: str, author: str) -> None:
    """Record a missed fault. The same words from the same person within a day are one report."""
    context.config.dataset(dataset)  # This refuses an unknown name.
    if not (note := scrub(text).strip()):
        raise EbblineError("say what was wrong, and when")
    with context.store.write(SERVICE) as db:
        same = t.misses.last(db, dataset=dataset, note=note, author=author, withdrawn_by=None)
        now = context.clock()
        if not same or (now - same.at).days:
            t.misses.add(db, Miss(NEW, dataset, note, author, now))


def withdraw(context: Context, number: int, author: str) -> None:
    with context.store.write(SERVICE) as db:
        if not (miss := t.misses.last(db, id=possible_ids([number]))):
            raise NotFound(f"no report {number} of a missed fault")
        t.misses.change(db, miss, miss._replace(withdrawn_by=miss.withdrawn_by or author))
