"""Words where a fault began, what changed there, and what it reaches."""

from collections.abc import Sequence
from datetime import datetime

from ebbline.common import words
from ebbline.config.lineage.graph import Graph
from ebbline.config.model import Config
from ebbline_router.changes import ChangeQuote
from ebbline_router.columns import Columns
from ebbline_router.incidents import IncidentRecord, Origin

DIFF_LINES, DIFF_WIDTH = 8, 160
SHOWN_CHANGES, SHOWN_REACHED, SHOWN_COLUMNS = 3, 8, 3


def origin_of(members: Sequence[IncidentRecord]) -> Origin | None:
    """Return the origin of the first of an alert's incidents, with the columns of the others that began there."""
    origin = members[0].origin
    if not origin or not origin["columns"] or members[0].is_deploy:
        return origin
    alike = (each.origin for each in members if each.origin and each.origin["dataset"] == origin["dataset"])
    columns = [column for each in alike for column in each["columns"]]
    return origin | {"columns": list(dict.fromkeys(columns))}


def changes_of(members: Sequence[IncidentRecord]) -> list[ChangeQuote]:
    """Return what changed at that origin, the newest first."""
    origin = members[0].origin
    changes = {
        c["id"]: c for each in members for c in each.changes or () if origin and c["dataset"] == origin["dataset"]
    }
    return sorted(changes.values(), key=lambda change: (change["kind"] == "sql", change["id"]), reverse=True)


def describe_origin(origin: Origin, dataset: str) -> str:
    """Name an origin, unless it is plainly the failing dataset."""
    if origin["dataset"] == dataset and "evidence" not in origin:
        return ""
    named = words.listing((f"`{column}`" for column in origin["columns"]), SHOWN_COLUMNS)
    place = f"{origin['dataset']}{f', in {named}' if named else ''}"
    return f"{'A guess: ' if origin.get('guess') else ''}{place}. {origin.get('evidence', '')}".strip()


def describe_changes(changes: Sequence[ChangeQuote], said: Sequence[str]) -> str:
    """Describe the changes, but for one whose effect has been `said` by a failing check."""
    sentences = []
    for change in changes[:SHOWN_CHANGES]:
        when, summary = words.moment(datetime.fromisoformat(change["at"])), change["summary"]
        if change["kind"] == "event":
            sentences.append(f"Noted at {when}: {summary.rstrip('.')}.")
        elif change["kind"] == "schema":
            sentences.append(f"Its columns, by {when}: {summary}")
        elif not any(message.startswith(summary) for message in said):
            sentences.append(summary if when in summary else f"Its SQL, at {when}. {summary}")
    return " ".join(sentences)


def changed_lines(changes: Sequence[ChangeQuote]) -> str:
    """Return the first lines that the newest change of SQL took out or put in."""
    change = next((change for change in changes if change["diff"]), None)
    lines = [line for line in (change["diff"] or "").splitlines() if line[:1] in ("+", "-")] if change else []
    if len(lines) > DIFF_LINES:
        lines = _with_other_words(lines) or lines
    shown = _cut_alike([f"{line[0]}  {' '.join(line[1:].split())}" for line in lines[:DIFF_LINES]])
    if change and len(lines) > DIFF_LINES:
        shown.append(f"… see `ebbline changes {change['dataset']}`")
    return "\n".join(shown)


def _with_other_words(lines: Sequence[str]) -> list[str]:
    """Leave out the lines that only have another layout or case, as when a change came with a reformatting."""

    def plain(line: str) -> str:
        return "".join(line[1:].partition("--")[0].lower().split()).replace(",", "")

    text = {sign: "".join(plain(line) for line in lines if line[0] == sign) for sign in "+-"}
    return [line for line in lines if plain(line) not in text["+" if line[0] == "-" else "-"]]


def _cut_alike(lines: Sequence[str]) -> list[str]:
    """Shorten long lines, around the place at which each parts from its like on the other side."""
    cut = []
    for line in lines:
        others = (other for other in lines if other[0] != line[0])
        shared = max((_shared_start(line[1:], other[1:]) for other in others), default=0)
        start = shared - DIFF_WIDTH // 3 if len(line) > DIFF_WIDTH and shared > DIFF_WIDTH // 2 else 0
        text = f"{line[0]}  …{line[start:]}" if start else line
        cut.append(text if len(text) <= DIFF_WIDTH else f"{text[:DIFF_WIDTH]}…")
    return cut


def _shared_start(one: str, other: str) -> int:
    differing = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def describe_reach(config: Config, graph: Graph, origin: str, reached: dict[str, Columns], owner: str) -> str:
    """Name the columns downstream, the owners that they have besides this one, and the exposures that read them."""
    named = []
    for name, columns in reached.items():
        listed = sorted(columns or ())
        place = f"{name}.{listed[0]}" if len(listed) == 1 else name
        notes = [words.listing(listed, SHOWN_COLUMNS)] if listed[1:] else []
        notes += [f"owner: {other}"] if (other := config.owner_of(name)) and other != owner else []
        named.append(f"{place} ({'; '.join(notes)})" if notes else place)
    parts = [words.listing(named, SHOWN_REACHED)] if named else []
    if exposures := graph.exposures_of([origin, *reached]):
        quoted = words.listing(f'"{each}"' for each in exposures)
        parts.append(f"the exposure{'s' if exposures[1:] else ''} {quoted}")
    return f"{', and '.join(parts)}." if parts else ""
