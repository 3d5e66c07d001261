"""Every type of check. A new type is a subclass of `Check`, listed here."""

from typing import Annotated, get_args

from pydantic import Field

from monitor.checks.comparisons import Completeness, Reconciliation
from monitor.checks.coverage import Coverage
from monitor.checks.distribution import Distribution
from monitor.checks.keys import References, Unique
from monitor.checks.levels import Metric, Volume
from monitor.checks.schema import Schema
from monitor.checks.timeliness import Freshness, Lag
from monitor.checks.values import NotNull, Valid

_Types = (
    Volume
    | Metric
    | Freshness
    | Lag
    | Schema
    | NotNull
    | Unique
    | Valid
    | References
    | Distribution
    | Coverage
    | Completeness
    | Reconciliation
)
AnyCheck = Annotated[_Types, Field(discriminator="type")]
CHECK_TYPES = {get_args(kind.model_fields["type"].annotation)[0]: kind for kind in get_args(_Types)}
