"""Checks a sample of rows, and says what the sample could have missed."""

import math
from typing import Self

from pydantic import model_validator

from ebbline.common import words
from ebbline.common.settings.values import Allowance, NonEmptyText, Share, StrictModel, parse_amount
from ebbline.sources.table import Table


def rows_to_catch(defect_rate: float, confidence: float) -> int:
    """Return the size of a sample in which a defect this common shows at least once, with this probability."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-defect_rate))


class Sample(StrictModel):
    share: Share | None = None
    catch: Share | None = None
    weight: NonEmptyText | None = None
    every: Allowance | None = None
    confidence: Share = parse_amount("95%")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.share, self.catch, self.weight))) != 1 or bool(self.weight) != bool(self.every):
            raise ValueError("give one of `share`, `catch`, or `weight` with `every`")
        if not all(0 < part.value < 1 for part in (self.share, self.catch, self.confidence) if part):
            raise ValueError("shares here must lie between 0% and 100%")
        if self.every and (self.every.is_share or not self.every.value):
            raise ValueError("`every` is an amount of the weight, above 0")
        return self

    def identity(self) -> dict[str, object]:
        return {key: value for key, value in self if value != type(self).model_fields[key].default}

    def rows(self, table: Table, population: int) -> tuple[str | None, str | None]:
        """Return a relation or a condition that picks the sample, from periods of at least `population` rows."""
        draw = table.sql("random")
        if self.every:
            return None, f"{draw} * {self.every.value:f} < ABS({table.expression(self.weight)})"
        share = float(self.share.value) if self.share else 1.0
        if self.catch:
            share = min(rows_to_catch(float(self.catch.value), float(self.confidence.value)) / max(population, 1), 1)
        if table.dataset.table and table.engine.can_sample(table.relation):
            return table.sql.clause("sample", table.relation, f"{share * 100:.10f}"), None
        return None, f"{draw} < {share:.12f}"

    def blind_spot(self, bad: int, sampled: int) -> str:
        confidence = float(self.confidence.value)
        if self.every:
            worth = words.about(-math.log1p(-confidence) * float(self.every.value))
            missed = f"defects worth under {worth} in all could be missed"
            return f"Sampled by {self.weight}: {missed} ({self.confidence} confidence)."
        from scipy.special import betaincinv

        bound = float(betaincinv(bad + 1, sampled - bad, confidence)) if bad < sampled else 1.0
        return f"This is a sample: the true rate could be up to {words.percent(bound)} ({self.confidence} confidence)."
