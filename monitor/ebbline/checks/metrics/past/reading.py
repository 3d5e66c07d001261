"""Reads the periods' fingerprints: of all periods in a small table, and in a large one of those whose turn it is."""

from collections.abc import Collection, Iterator, Mapping

from ebbline.checks.metrics.past.fingerprints import ROW_COLUMNS, Fingerprint, Fingerprinter
from ebbline.checks.metrics.past.ledger import REARRANGED, Ledger, PeriodRecord, aspect_of
from ebbline.checks.metrics.queries import summarize
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import MAX_AGGREGATES, AggregateRow, AggregateRows, Grouping, Probe, Scanner, Span

LEAST_IN_TURN = 4  # old periods in each run, however large they are
MOST_PICKED = 100  # periods that a query names one by one


class PeriodReader:
    def __init__(self, prints: Fingerprinter, span: Span, where: str | None, restless: Collection[str]) -> None:
        """`restless` are the aspects that always change, which would hide that values have moved between rows."""
        self.prints, self.span, self.where = prints, span, prints.table.condition(where)
        self.in_row = [column for column in prints.columns if aspect_of(column.name) not in restless][:ROW_COLUMNS]
        self.most_rows = prints.table.engine.cells_a_run // max(len(prints.columns), 1)

    def forms(self) -> dict[str, str]:
        prints = self.prints
        return {aspect_of(c.name): prints.form([c]) for c in prints.columns} | {REARRANGED: prints.form(self.in_row)}

    def first_probe(self, ledger: Ledger | None) -> Probe | None:
        """Return the scan of all periods: their counts at first, and in a table that was small their values too."""
        if not ledger:
            return self._count_probe(self.span)
        is_small = sum(record.rows for record in ledger.periods.values()) <= self.most_rows
        return next(self._probes(self.span)) if is_small else None

    def read(self, scanner: Scanner, ledger: Ledger | None, filling: int) -> dict[int, PeriodRecord]:
        """Return a record of each period. The youngest, up to the age `filling`, always have their values."""
        young = Span(max(self.span.last - filling, self.span.first), self.span.last)
        if probe := self.first_probe(ledger):
            counts = _counts(scanner.read(probe))
        else:
            counts = self._old_counts(scanner, ledger.periods if ledger else {}, young)
        is_whole = probe and (ledger or sum(counts.values()) <= self.most_rows)
        records = {period: PeriodRecord(rows) for period, rows in counts.items()}
        for span in [self.span] if is_whole else [young, *self._in_turn(counts, ledger, young)]:
            groups: AggregateRows = {}
            for probe in self._probes(span):
                groups = {key: groups.get(key, {}) | group for key, group in scanner.read(probe).items()}
            records = {period: record for period, record in records.items() if period not in span.only}
            records |= {period: self._record(group) for (period, _), group in groups.items()}
        return records

    def _count_probe(self, span: Span) -> Probe:
        return Probe(Grouping(span, where=self.where), {"rows": "COUNT(*)"})

    def _old_counts(self, scanner: Scanner, known: Mapping[int, PeriodRecord], young: Span) -> dict[int, int]:
        """Count the periods only if their sum has changed. Most engines have that from an index or their metadata."""
        table, old = scanner.table, Span(self.span.first, young.first - 1)
        counts = {period: record.rows for period, record in known.items() if old.first <= period <= old.last}
        (rows,) = summarize(table, f"{table.relation} WHERE {all_of(old.window(table.time()), self.where)}")
        is_unchanged = rows == sum(counts.values()) and not any(record.held for record in known.values())
        return counts if is_unchanged else _counts(scanner.read(self._count_probe(old)))

    def _in_turn(self, counts: Mapping[int, int], ledger: Ledger | None, young: Span) -> list[Span]:
        """Choose among the old periods: first those that differ or did, and then those that were read longest ago."""
        known = ledger.periods if ledger else {}

        def urgency(period: int) -> tuple[bool, float, int]:
            record = known.get(period, PeriodRecord(counts[period]))
            return not record.held and record.rows == counts[period], record.read or float("-inf"), -period

        chosen: list[int] = []
        rows = 0
        for period in sorted((period for period in counts if period < young.first), key=urgency)[:MOST_PICKED]:
            rows += counts[period]
            if rows > self.most_rows and len(chosen) >= LEAST_IN_TURN:
                break
            chosen.append(period)
        return [Span(min(chosen), max(chosen), only=tuple(sorted(chosen)))] if chosen else []

    def _probes(self, span: Span) -> Iterator[Probe]:
        prints, aggregates = self.prints, {"rows": "COUNT(*)"}
        if prints.can_hash and len(self.in_row) > 1:
            aggregates[REARRANGED] = f"SUM({prints.hash(self.in_row, float_digits=3)})"
        for column in prints.columns:
            if len(aggregates) > MAX_AGGREGATES:
                yield Probe(Grouping(span, where=self.where), aggregates)
                aggregates = {}
            aggregates |= prints.aggregates(column)
        yield Probe(Grouping(span, where=self.where), aggregates)

    def _record(self, group: AggregateRow) -> PeriodRecord:
        rows = int(group["rows"])
        cells = {aspect_of(column.name): self.prints.read(column, group) for column in self.prints.columns}
        if REARRANGED in group:
            cells[REARRANGED] = Fingerprint(rows, int(group[REARRANGED]))
        return PeriodRecord(rows, self.span.last, cells)


def _counts(groups: AggregateRows) -> dict[int, int]:
    return {period: int(group["rows"]) for (period, _), group in groups.items()}
