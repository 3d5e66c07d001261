"""Every type of check. A new type is listed here; `base.py` says how to write one."""

from typing import Annotated, get_args

from pydantic import Field

from ebbline.checks.base import Check
from ebbline.checks.types.completeness import Completeness
from ebbline.checks.types.coverage import Coverage
from ebbline.checks.types.dbt import DbtCheck
from ebbline.checks.types.deploy import Deploy
from ebbline.checks.types.distribution import Distribution
from ebbline.checks.types.duplicates import Duplicates
from ebbline.checks.types.freshness import Freshness
from ebbline.checks.types.lag import Lag
from ebbline.checks.types.metric import MetricCheck
from ebbline.checks.types.not_null import NotNull
from ebbline.checks.types.reconciliation import Reconciliation
from ebbline.checks.types.references import References
from ebbline.checks.types.restatement import Restatement
from ebbline.checks.types.schema import Schema
from ebbline.checks.types.unique import Unique
from ebbline.checks.types.upkeep import PublishedAge, ReviewDeadline
from ebbline.checks.types.valid import Valid
from ebbline.checks.types.volume import Volume
from ebbline.checks.types.watch import Watch

# fmt: off
WrittenCheck = (
    Volume | MetricCheck | Freshness | Lag | Schema | NotNull | Unique | Valid | References | Distribution | Coverage
    | Completeness | Reconciliation | Watch | Restatement | Duplicates | DbtCheck | Deploy
)
# fmt: on
AnyCheck = Annotated[WrittenCheck, Field(discriminator="type")]
CHECK_TYPES: dict[str, type[Check]] = {
    get_args(kind.model_fields["type"].annotation)[0]: kind
    for kind in (*get_args(WrittenCheck), PublishedAge, ReviewDeadline)
}
