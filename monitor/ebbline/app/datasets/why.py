"""Gives the causes of a period's change as the command and the HTTP API return them."""

from datetime import datetime

from ebbline.common.projections import Json
from ebbline.evaluation.why import causes_in, why
from ebbline.store.context import Context


def why_as_data(context: Context, dataset: str, check: str | None, period: str | None, now: datetime) -> Json:
    label, answers = why(context, dataset, check, period, now)
    return {"dataset": dataset, "period": label, "causes": causes_in(answers)}
