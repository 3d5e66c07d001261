"""Every type of check. A new type is a subclass of `Check`, listed here."""

from typing import Annotated, get_args

from pydantic import Field

from monitor.checks.base import Check
from monitor.checks.completeness import Completeness
from monitor.checks.coverage import Coverage
from monitor.checks.dbt import DbtCheck
from monitor.checks.distribution import Distribution
from monitor.checks.duplicates import Duplicates
from monitor.checks.freshness import Freshness
from monitor.checks.lag import Lag
from monitor.checks.metric import MetricCheck
from monitor.checks.not_null import NotNull
from monitor.checks.reconciliation import Reconciliation
from monitor.checks.references import References
from monitor.checks.restatement import Restatement
from monitor.checks.schema import Schema
from monitor.checks.unique import Unique
from monitor.checks.upkeep import PublishedAge, ReviewDeadline
from monitor.checks.valid import Valid
from monitor.checks.volume import Volume
from monitor.checks.watch import Watch

# fmt: off
_Types = (
    Volume | MetricCheck | Freshness | Lag | Schema | NotNull | Unique | Valid | References | Distribution | Coverage
    | Completeness | Reconciliation | Watch | Restatement | Duplicates | DbtCheck
)
# fmt: on
AnyCheck = Annotated[_Types, Field(discriminator="type")]
CHECK_TYPES: dict[str, type[Check]] = {
    get_args(kind.model_fields["type"].annotation)[0]: kind
    for kind in (*get_args(_Types), PublishedAge, ReviewDeadline)
}
