"""The config of who reads a dataset, and of what its gate does for them."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import model_validator

from ebbline.common.settings.values import Allowance, Duration, Names, NonEmptyText, Share, StrictModel, parse_amount

Response = Literal["block", "warn", "quarantine", "provisional", "restore"]


class Quarantine(StrictModel):
    max_rows: Allowance = parse_amount("1%")
    value: NonEmptyText | None = None
    max_value: Allowance | None = None
    by: Names = ()
    review_within: Duration = timedelta(days=3)

    @model_validator(mode="after")
    def _has_value(self) -> Self:
        if self.max_value and not self.value:
            raise ValueError("max_value needs `value`, the column that holds each row's worth")
        return self


class Objective(StrictModel):
    target: Share
    within: Duration
    window: Duration = timedelta(days=30)


class Consumer(StrictModel):
    on_failure: Response = "block"
    fallback: NonEmptyText | None = None
    max_age: Duration | None = None
    quarantine: Quarantine = Quarantine.model_construct()
    objective: Objective | None = None
