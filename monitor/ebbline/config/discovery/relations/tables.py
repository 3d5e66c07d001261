"""The tables among which relations are looked for, and which of two was probably made from the other."""

from collections.abc import Mapping
from functools import cached_property

from ebbline.config.discovery.relations.summaries import TableSummary
from ebbline.config.model import Config
from ebbline.config.tracing.guesses import stage_of


class SummarizedTables:
    def __init__(self, config: Config, summaries: Mapping[str, TableSummary]) -> None:
        self.config, self.summaries = config, summaries
        self.ancestors = {name: config.graph.lineage.ancestors(name) for name in summaries}  # the nearest first

    @cached_property
    def rank(self) -> dict[str, int]:
        """Each table's place, upstream first: by lineage, then by the usual prefixes, and then the larger first."""

        def order(name: str) -> tuple[int, int, int, str]:
            above = self.ancestors[name]
            return max(map(stage_of, (name, *above))), len(above), -self.summaries[name].rows, name

        return {name: place for place, name in enumerate(sorted(self.summaries, key=order))}

    def is_upstream(self, name: str, other: str) -> bool:
        """Say whether lineage, or the prefixes of their names, put a table before another."""
        return name in self.ancestors[other] or (
            stage_of(name) < stage_of(other) and self.rank[name] < self.rank[other]
        )

    def distance(self, name: str, other: str) -> int:
        """Return a number that is least for the nearest ancestor, and after those for the table furthest upstream."""
        above = self.ancestors[name]
        return above.index(other) if other in above else len(above) + self.rank[other]
