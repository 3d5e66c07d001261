"""How checks judge and word a reading, with no source and no store."""

from decimal import Decimal

import pytest

from ebbline.checks.registry import CHECK_TYPES
from ebbline.checks.rules.base import BandDetection
from ebbline.common.readings import Reading, share_of
from ebbline_baselines.terms import Reason
from tests.support.golden import assert_golden

FRIDAY = BandDetection(Reason.BELOW_BAND, 1000.0, 800.0, 1200.0, 1000.0, 28, "on a Friday", "")
REASONS = ("BELOW_BAND", "SLOW_LEAK", "LEVEL_CHANGED", "LEARNING", "ZERO_BASELINE", "INCONCLUSIVE")
DUPLICATES = {"type": "duplicates", "key": "id", "match": {"name": "name", "tel": "phone"}}


def check(**keys):
    return CHECK_TYPES[keys["type"]].model_validate(keys | {"reason": "r"})


def test_the_wording_of_judgements():
    volume, half = check(type="volume"), Reading(Decimal(500))
    rare = FRIDAY._replace(reason=Reason.ABOVE_BAND, expected=0.02, lower=None, upper=0.1, reference=0.02)
    completeness = check(type="completeness", against="ledger", key="id", allow="1%")
    judgements = [
        *(volume.conclude(half, FRIDAY._replace(reason=Reason[name])) for name in REASONS),
        volume.conclude(half, FRIDAY._replace(reason=Reason.UNUSUAL_DAY, holiday="Easter")),
        volume.conclude(half, FRIDAY._replace(holiday="Easter", lasted=3)),
        volume.conclude(half, FRIDAY._replace(base=400.0)),
        completeness.conclude(share_of(11, 12, {"missing_here": {"count": 1, "keys": ["11"]}})),
        check(**DUPLICATES).conclude(share_of(6, 12, {}), rare),
        check(**DUPLICATES, allow=0).conclude(share_of(0, 40, {"collapse": {"before": 120, "now": 40}})),
    ]
    assert_golden(__file__, "judgements", "".join(f"{j.state} {j.code}: {j.message}\n" for j in judgements))


@pytest.mark.parametrize(
    ("rows", "state", "only_warns"),
    [(800, "pass", False), (799, "fail", True), (500, "fail", True), (499, "fail", False)],
)
def test_one_band_serves_both_tiers(rows, state, only_warns):
    volume = check(type="volume", min_effect="50%", warn={"min_effect": "20%"})
    judgement = volume.conclude(Reading(Decimal(rows)), FRIDAY)
    assert (volume.baseline.effect.relative, judgement.state, judgement.at_most == "warn") == (0.2, state, only_warns)


@pytest.mark.parametrize(
    ("keys", "key", "next_step"),
    [
        ({"type": "not_null", "column": "a", "allow": "1%"}, "allow", "1.1%"),
        ({"type": "lag", "column": "a", "max_lag": "5m"}, "max_lag", "6m"),
        ({"type": "freshness", "max_age": "1d"}, "max_age", "25h"),
        ({"type": "distribution", "column": "a"}, "min_effect", "16%"),
        ({"type": "watch"}, "min_effect", "0.51%"),
        ({"type": "reconciliation", "against": "ledger", "tolerance": 10}, "tolerance", "11"),
    ],
)
def test_advice_may_loosen_each_types_limit(keys, key, next_step):
    assert [(name, steps[0]) for name, steps in check(**keys).looser_limits(widest=False)] == [(key, next_step)]
