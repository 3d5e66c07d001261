"""Reads the periods' fingerprints: of all periods in a small table, and in a large one of those whose turn it is."""

from collections.abc import Collection, Iterator, Mapping

from ebbline.checks.metrics.past.fingerprints import ROW_COLUMNS, Fingerprint, Fingerprinter
from ebbline.checks.metrics.past.ledger import REARRANGED, Ledger, PeriodRecord, aspect_of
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

    def first_probe(self, ledger: Ledger | None) -> Probe:
        """Return the scan of all periods. It counts their rows, and does all the rest in a table that was small."""
        if ledger and sum(record.rows for record in ledger.periods.values()) <= self.most_rows:
            return next(self._probes(self.span))
        return Probe(Grouping(self.span, where=self.where), {"rows": "COUNT(*)"})

    def read(self, scanner: Scanner, ledger: Ledger | None, filling: int) -> dict[int, PeriodRecord]:
        """Return a record of each period. The youngest, up to the age `filling`, always have their values."""
        first = scanner.read(self.first_probe(ledger))
        counts = {period: int(group["rows"]) for (period, _), group in first.items()}
        records = {period: PeriodRecord(rows) for period, rows in counts.items()}
        is_read = any(len(group) > 1 for group in first.values())
        is_whole = is_read or sum(counts.values()) <= self.most_rows
        for span in [self.span] if is_whole else self._in_turn(counts, ledger, filling):
            groups: AggregateRows = {}
            for probe in self._probes(span):
                groups = {key: groups.get(key, {}) | group for key, group in scanner.read(probe).items()}
            records |= {period: self._record(group) for (period, _), group in groups.items()}
        return records

    def _in_turn(self, counts: Mapping[int, int], ledger: Ledger | None, filling: int) -> list[Span]:
        """Choose the young periods, then those that differ or did, and then those that were read longest ago."""
        known, last = ledger.periods if ledger else {}, self.span.last
        young = Span(max(last - filling, self.span.first), last)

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
        return [young, Span(min(chosen), max(chosen), only=tuple(sorted(chosen)))] if chosen else [young]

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
