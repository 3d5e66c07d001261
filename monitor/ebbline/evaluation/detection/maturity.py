"""Judges a young period's number by the share of its final value that is usual at its age."""

from statistics import median

from ebbline.checks.rules.base import BandDetection
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline_baselines import parameters as p
from ebbline_baselines.ageing.maturity import Maturity
from ebbline_baselines.terms import Reason
from ebbline_baselines.watch.terms import Youth

LIKE_PERIODS = 4
GROWS_BY = 0.05  # of the usual value, between two periods that are both short, if youth is why


def young_periods(evaluation: Evaluation, measured: MeasuredCheck, name: str) -> dict[int, Maturity]:
    """Return how far each of a slice's periods is from its final value, for those that are not there yet."""
    by_age = measured.ageing.maturities(name) if measured.ageing else {}
    if not by_age:
        return {}
    history, young = measured.history, {}
    for period in range(evaluation.closed - max(by_age) - 1, evaluation.newest + 1):
        read_at = evaluation.closed if (period, name) in measured.readings else history.last or evaluation.closed
        if maturity := by_age.get(max(read_at - period, 0)):
            young[period] = maturity
    if 0 in by_age and by_age[0].usual:  # Most verdicts are given on the first morning.
        for place in (place for place in history.verdicts if place[0] == name):
            history.grown_by[place] = (young[place[1]].usual if place[1] in young else 1) / by_age[0].usual
    return young


def final_value(value: float, maturity: Maturity) -> float:
    """Estimate it. A count stays a whole number, by which the detector knows it."""
    final = value / maturity.usual if maturity.usual else value
    return float(round(final)) if value.is_integer() else final


def at_its_age(band: BandDetection, value: float, maturity: Maturity) -> BandDetection:
    """Turn what the detector said of a final value into the band of a young one. Rows may also come sooner."""
    shares = min(maturity.least, 1), max(maturity.most, 1)
    lower = None if band.lower is None else min(band.lower * share for share in shares)
    upper = None if band.upper is None else max(band.upper * share for share in shares)
    reason = band.reason
    is_within = (lower is None or value >= lower) and (upper is None or value <= upper)
    if reason.state != "pass" and is_within and not (band.lasted and maturity.is_telling):
        reason = Reason.WITHIN_BAND
    return band._replace(
        reason=reason,
        lower=lower,
        upper=upper,
        expected=band.expected * maturity.usual,
        reference=band.reference * maturity.usual,
        base=band.base and band.base * maturity.usual,
        when=f"{band.when}, at this age",
    )


def youth_explains(
    evaluation: Evaluation, measured: MeasuredCheck, place: tuple[str, int], expected: float, youth: Youth
) -> bool:
    """Whether late rows or updates could make a value so small, while it is not known how late they are."""
    name, period = place
    values = measured.history.values[name]
    if not expected or (share := values[period] / expected) >= 1:
        return False
    assumed = p.LATE_ROWS_ASSUMED if youth.most_rows >= 1 else youth.most_rows
    is_unfilled = not share and youth.most_rows and (name or measured.check.metric.kind != "row_count")
    if is_unfilled or share >= 1 - assumed:
        return True
    # The period before is short too, but less so.
    week = evaluation.dataset.period.per_week
    alike = [values[then] for back in range(1, LIKE_PERIODS + 1) if (then := period - 1 - back * week) in values]
    usual = median(alike or [0])
    return bool(usual) and share + GROWS_BY < values.get(period - 1, usual) / usual < 1 - p.DEFAULT_EFFECT
