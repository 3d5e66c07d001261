"""Follows a table with no time column by its key: the keys that vanish, and those whose values change."""

from collections.abc import Sequence
from dataclasses import replace

from ebbline.checks.metrics.past.findings import Figure, PastFindings, Reach, Rewrite, RewriteKind, RewrittenSpan
from ebbline.checks.metrics.past.fingerprints import Fingerprinter
from ebbline.checks.metrics.past.ledger import REMOVED, Compared, Difference, Ledger, PeriodRecord, aspect_of, column_of
from ebbline.checks.metrics.queries import may_be_key, summarize
from ebbline.common.settings.values import Amount
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import MAX_AGGREGATES
from ebbline.sources.table import Table
from ebbline_baselines import parameters as p
from ebbline_baselines.ageing.settling import ChangeExtent, ChangeRuling, has_outgrown, rule_on_keys

MOST_CELLS, LEAST_KEYS = 60_000, 1_000  # that are followed. Of a larger table, a sample of the keys is
SHORT_HASH = 4096  # It misses one change in so many, and gives no value away.
CANDIDATES, LONGEST_KEY = 6, 3  # columns


def find_key(table: Table, where: str | None = None) -> list[str]:
    """Return a column that is named like a key and is one, or else the first few columns, if they are."""
    usable = [c for c in table.columns if c.kind in ("integer", "string", "date") and not (c.ambiguity or c.is_json)]
    leading = [column.name for column in table.columns[:LONGEST_KEY]]
    candidates = [[column.name] for column in usable if may_be_key(column)][:CANDIDATES]
    candidates += [leading[:n] for n in range(1, len(leading) + 1) if table.columns[:n] == usable[:n]]
    rows = f"{table.relation} WHERE {all_of(where)}"
    (total,) = summarize(table, rows) if candidates else (0,)
    for names in candidates if total else ():
        cells = ", ".join(f"{table.key(name)} AS k{place}" for place, name in enumerate(names))
        if summarize(table, f"(SELECT DISTINCT {cells} FROM {rows}) AS once") == (total,):
            return names
    return []


def read_keys(prints: Fingerprinter, where: str | None, ledger: Ledger) -> None:
    """Fill in a ledger's keys and their values. It has the key, the number of rows, and the sample's last size."""
    table, sql = prints.table, prints.sql
    columns = [column for column in prints.columns if column.name not in ledger.key][:MAX_AGGREGATES]
    key = [table.column(name) for name in ledger.key]
    ledger.forms = {aspect_of(column.name): prints.form([column]) for column in columns} | {REMOVED: prints.form(key)}
    ledger.keys, ledger.values = [], {}
    if not key or not prints.can_hash:
        return
    most = max(MOST_CELLS // (len(columns) + 2), LEAST_KEYS)
    while ledger.whole.rows > most * ledger.one_in:  # Each smaller sample is a part of the one before.
        ledger.one_in *= 2
    hashed = prints.hash(key)
    cells = "".join(f", {prints.hash([column])} AS v{place}" for place, column in enumerate(columns))
    sample = f"{sql('remainder', hashed, ledger.one_in)} = 0" if ledger.one_in > 1 else None
    rows = f"SELECT {hashed} AS k{cells} FROM {table.relation} WHERE {all_of(where, sample)}"
    values = "".join(f", MAX(v{place})" for place in range(len(columns)))
    fetched = sorted(table.engine.fetch(f"SELECT k{values} FROM ({rows}) AS hashed GROUP BY k"))
    ledger.keys = [int(row[0]) for row in fetched]
    for place, column in enumerate(columns, 1):
        ledger.values[aspect_of(column.name)] = [int(row[place]) % SHORT_HASH for row in fetched]


class KeyComparison:
    """One comparison. It gives the findings, the next ledger, and the one that would follow their acceptance."""

    def __init__(self, before: Ledger, now: Ledger) -> None:
        self.before, self.now = before, now
        self.has_keys = self._has_same_keys(before)
        self.keys = len(self._sampled(before.keys)) if self.has_keys else before.whole.rows
        self.scale = now.one_in if self.has_keys else 1
        self.held: dict[str, int] = {}  # the keys that changed, by aspect

    def _has_same_keys(self, ledger: Ledger) -> bool:
        return bool(ledger.keys) and ledger.forms.get(REMOVED) == self.now.forms[REMOVED]

    def _sampled(self, keys: Sequence[int]) -> set[int]:
        return {key for key in keys if key % self.now.one_in == 0}

    def _changes_from(self, ledger: Ledger) -> dict[str, int]:
        now = self.now
        lost_rows = max(ledger.whole.rows - now.whole.rows, 0)
        changes = self._changed_totals(ledger)
        if not self._has_same_keys(ledger):
            return changes | {REMOVED: lost_rows}
        # A sample may miss what a count shows.
        changes[REMOVED] = len(self._sampled(ledger.keys) - set(now.keys)) or int(lost_rows > 0 and now.one_in > 1)
        for aspect, values in now.values.items():
            if ledger.forms.get(aspect) == now.forms[aspect]:
                was = dict(zip(ledger.keys, ledger.values[aspect], strict=True))
                changed = sum(was.get(key) not in (None, it) for key, it in zip(now.keys, values, strict=True))
                changes[aspect] = changed or (changes.get(aspect, 0) if aspect in ledger.whole.held else 0)
        return changes

    def _changed_totals(self, ledger: Ledger) -> dict[str, int]:
        """Estimate the changed keys of each column whose total has moved far, for where hashes cannot be compared."""
        was, now = ledger.whole, self.now.whole
        rows = max(was.rows, now.rows, 1)
        shares = {name: it.share_changed(now.cells[name], rows) for name, it in was.cells.items() if name in now.cells}
        least = p.SLIGHT_CHANGE + abs(now.rows - was.rows) / rows
        return {name: round(share * self.keys) for name, share in shares.items() if share > least and self.now.key}

    def compare(self, pending: Difference | None, allow: Amount) -> Compared:
        before, now = self.before, self.now
        as_seen = replace(now, habits=before.recent_habits(), doubts={})
        followed = len(now.keys) if self.scale > 1 else now.whole.rows
        findings = PastFindings(Reach(rows=before.whole.rows, compared=followed, of=now.whole.rows, key=now.key))
        again = self._changes_from(pending.ledger) if pending and before.doubts else {}
        doubts = {}
        for aspect, changed in self._changes_from(before).items():
            ruling = self._rule(aspect, changed, again.get(aspect, 0)) if changed else "usual"
            doubted = pending.extents.get(aspect) if pending and aspect in before.doubts else None
            if has_outgrown(self._extent(again.get(aspect, 0)).size, doubted, p.SLIGHT_CHANGE):
                ruling = "restated"
            if ruling == "usual":
                if changed:
                    as_seen.note_habit(aspect, self._extent(again.get(aspect) or changed), now.looks)
            elif ruling == "doubtful":
                self.held[aspect], doubts[aspect] = changed, before.doubts.get(aspect, now.looks)
                findings.doubts.append(self._rewrite(aspect, changed))
            else:
                findings.rewrites.append(self._rewrite(aspect, changed))
                if aspect == REMOVED:
                    findings.lost = findings.rewrites[-1]["count"]
                if aspect != REMOVED or findings.lost > allow.of(before.whole.rows):
                    self.held[aspect] = changed
        extents = {aspect: self._extent(changed) for aspect, changed in self.held.items()}
        return findings, replace(self._holding(as_seen), doubts=doubts), as_seen, extents

    def _extent(self, changed: int) -> ChangeExtent:
        return ChangeExtent(0, changed / max(self.keys, 1), 0)

    def _rule(self, aspect: str, changed: int, again: int) -> ChangeRuling:
        before, now = self.before, self.now
        if aspect in before.doubts:
            patience = p.IDLE_LOOKS if changed < p.FEW_KEYS * self.keys else 1
            return before.rule_on_doubt(aspect, now.looks, again > changed / (2 * p.USUAL_KEYS_MARGIN), patience)
        if aspect in before.whole.held:  # It goes on until most of it is undone.
            is_large = changed > self._always_allowed() or aspect in self._changed_totals(before)
            return "restated" if aspect == REMOVED or is_large else "usual"
        habit = [*before.habits.get(aspect, {}).values(), *filter(None, [before.taught.get(aspect)])]
        usual = [extent.size * max(now.newest - before.newest, 1) for extent in habit]
        if aspect != REMOVED:
            ruling = rule_on_keys(changed, self.keys, usual, before.looks_at(aspect), self._always_allowed())
            has_halved_or_doubled = 2 * self._changed_totals(before).get(aspect, 0) >= self.keys
            return "restated" if has_halved_or_doubled and (ruling == "doubtful" or not habit) else ruling
        ruling = rule_on_keys(changed, self.keys, usual, before.looks_at(REMOVED), 0)
        # Only where others take their place may keys be meant to go, as from a queue.
        is_turnover = self.has_keys and 2 * len(set(now.keys) - set(before.keys)) >= changed
        return "restated" if ruling == "doubtful" and not is_turnover else ruling

    def _always_allowed(self) -> float:
        return max(p.LEAST_CHANGED_KEYS * self.keys, p.STRAGGLERS - 1)

    def _holding(self, as_seen: Ledger) -> Ledger:
        """Return the table as it is now, but for what is held."""
        before, now = self.before, self.now
        if not self.held:
            return as_seen
        is_short = REMOVED in self.held
        cells = now.whole.cells | {name: it for name, it in before.whole.cells.items() if name in self.held}
        whole = PeriodRecord(before.whole.rows if is_short else now.whole.rows, cells=cells, held=sorted(self.held))
        if not self.has_keys:
            return replace(as_seen, whole=whole, keys=[], values={})
        keys = sorted(self._sampled([*now.keys, *before.keys])) if is_short else now.keys
        values = {}
        for aspect, current in now.values.items():
            by_key = dict(zip(now.keys, current, strict=True))
            if before.forms.get(aspect) == now.forms[aspect]:
                earlier = dict(zip(before.keys, before.values[aspect], strict=True))
                by_key = by_key | earlier if aspect in self.held else earlier | by_key
            values[aspect] = [by_key.get(key) for key in keys]
        return replace(as_seen, whole=whole, keys=keys, values=values)

    def _rewrite(self, aspect: str, changed: int) -> Rewrite:
        was, now = self.before.whole, self.now.whole
        figure: Figure | None = "rows" if aspect == REMOVED else None
        span = RewrittenSpan(when="", before=was.rows, after=now.rows)
        if (old := was.cells.get(aspect)) and old.has_other_total(new := now.cells[aspect]):
            figure, span["before"], span["after"] = "total", *(float(f"{it.total:.13g}") for it in (old, new))
        count = changed * self.scale
        if aspect == REMOVED and self.scale > 1:
            count = was.rows - now.rows if changed == 1 and was.rows > now.rows else count
        what: RewriteKind = "removed" if aspect == REMOVED else "changed"
        return Rewrite(what=what, column=column_of(aspect), count=count, figure=figure, spans=[span], more_spans=0)
