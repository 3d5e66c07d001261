"""The baseline inside `run`: verdicts, repairs, slices and distributions."""

import pytest

from tests.support.world import day, noon, pushed


def learned(world, history=(1000,) * 28, dataset=None, **check):
    world.configure(
        {"orders": pushed(checks={"rows": {"type": "volume", "severity": "critical", **check}}, **dataset or {})}
    )
    world.push("orders", *history)
    return world.result()


def test_under_a_week_of_history_holds_but_never_pages(world):
    result = learned(world, [1000] * 5)
    assert (result.state, result.reason_code, result.holds) == ("unknown", "learning", True)
    assert not world.receiver.attempts


def test_a_judgement_explains_itself(world):
    result = learned(world, [1000] * 28 + [400])
    assert (result.state, result.reason_code) == ("fail", "below_band")
    assert result.message.startswith("400 rows; expected about 1,000 on a Tuesday: 60% low. Normal is from")
    assert result.details == {"history": 28, "effect": pytest.approx(-0.6)}
    assert result.lower < result.expected < result.upper


def test_a_lasting_step_is_one_page_and_closes_as_a_change_of_level(world):
    learned(world)
    for _ in range(10):
        world.next_day(orders=1600)
    assert [incident.closed_as for incident in world.incidents()] == ["level_changed"]
    assert [kind for kind, _ in world.receiver.events()] == ["alert.opened", "alert.resolved"]


def test_new_normal_is_accepted_at_once_and_can_be_undone(world):
    learned(world, [1000] * 28 + [1600])
    assert world.verdict(1, "new-normal").status == "resolved"
    assert world.result().state == "pass"
    (tomorrow,) = world.next_day(orders=1600)
    assert (tomorrow.state, tomorrow.expected) == ("pass", pytest.approx(1600, rel=0.02))
    world.verdict(1, None)
    assert world.result().state == "fail"


@pytest.mark.parametrize(("verdict", "learned_from"), [("real", 28), ("expected", 28), ("false-alarm", 29)])
def test_a_verdict_keeps_its_period_in_training_or_out(world, verdict, learned_from):
    learned(world, [1000] * 28 + [700])
    world.verdict(1, verdict)
    assert world.next_day(orders=1000)[0].details["history"] == learned_from


def test_a_repair_replaces_the_bad_point_whatever_the_verdict_on_it(world):
    learned(world, [1000] * 28 + [0])
    world.verdict(1, "real")
    world.push("orders", 1000)
    assert world.result().snapshot == "2025-06-10@2"
    assert world.incidents()[0].closed_as == "recovered"
    assert world.next_day(orders=1000)[0].details["history"] == 29


@pytest.mark.parametrize(
    ("value", "state", "severity"), [(9000, "pass", "critical"), (7000, "fail", "warn"), (4000, "fail", "critical")]
)
def test_a_check_warns_at_one_effect_and_is_critical_at_a_larger(world, value, state, severity):
    result = learned(world, [10_000] * 28 + [value], min_effect="50%", warn={"min_effect": "20%"})
    assert (result.state, result.severity) == (state, severity)


def test_a_fixed_limit_stands_beside_the_band(world):
    assert learned(world, [1000] * 28 + [980], min=990, learn=True).reason_code == "below_limit"
    assert world.next_day(orders=3000)[0].reason_code == "above_band"


def test_the_teams_own_date_is_in_doubt_and_is_not_learned(world):
    result = learned(world, [1000] * 28 + [9000], dataset={"dates": {str(day(0)): "the summer sale"}})
    assert (result.state, result.details["holiday"]) == ("unknown", "the summer sale")
    assert world.next_day(orders=1000)[0].expected == pytest.approx(1000)


def test_each_slice_is_judged_against_itself(world):
    world.configure({"orders": pushed(checks={"rows": {"type": "volume", "by": "segment"}})})
    world.push("orders", *[3_000_000] * 21, segment="large")
    world.push("orders", *[5] * 21, segment="small")
    assert [(r.slice, r.state, round(r.expected)) for r in world.run()] == [
        ({"segment": "large"}, "pass", 3_000_000),
        ({"segment": "small"}, "pass", 5),
    ]


def test_slices_that_vanish_or_appear_are_noticed_and_one_can_be_retired(world):
    rows = [(noon(-back), shop) for back in range(1, 22) for shop in "ab" for _ in range(40)]
    rows += [(noon(ahead), shop) for ahead in (0, 1) for shop in "ac" for _ in range(40)]
    world.write("t.parquet", at=[row[0] for row in rows], shop=[row[1] for row in rows])
    check = {"type": "volume", "by": "shop", "severity": "critical"}
    world.configure({"orders": {"file": "t.parquet", "time": "at", "checks": {"rows": check}}})
    assert {r.slice["shop"]: (r.state, r.reason_code, r.severity) for r in world.run()} == {
        "a": ("pass", "within_band", "critical"),
        "b": ("fail", "slice_vanished", "critical"),
        "c": ("unknown", "new_slice", "warn"),
    }
    world.verdict(1, "new-normal")
    assert [r.slice["shop"] for r in world.next_day()] == ["a", "c"]
    assert world.incidents(resolved_too=False) == []


def distribution(world, usual, today, **check):
    rows = [(noon(-back), *row) for back in range(15) for row in (usual if back else today)]
    world.write("t.parquet", **dict(zip(("at", "kind", "price"), zip(*rows, strict=True), strict=True)))
    world.configure(
        {"orders": {"file": "t.parquet", "time": "at", "checks": {"shape": {"type": "distribution", **check}}}}
    )
    return world.run()


def test_prices_times_a_hundred_in_one_category_fail_there_alone(world):
    usual = [(kind, price) for kind in ("books", "toys") for price in range(10, 30)]
    today = [(kind, price * 100 if kind == "toys" else price) for kind, price in usual]
    books, toys = distribution(world, usual, today, column="price", by="kind")
    assert (books.state, toys.state) == ("pass", "fail")
    assert "median 1,900, usually 19" in toys.message


def test_equal_means_do_not_hide_a_changed_distribution(world):
    assert distribution(world, [("a", 50)] * 2, [("a", 0), ("a", 100)], column="price")[0].state == "fail"


@pytest.mark.parametrize(("cards", "state"), [(5100, "pass"), (2000, "fail")])
def test_a_category_mix_is_judged_by_effect_not_by_significance(world, cards, state):
    usual, today = ([("card", 1)] * count + [("cash", 1)] * (10_000 - count) for count in (5000, cards))
    (result,) = distribution(world, usual, today, column="kind")
    assert result.state == state
    assert ("card 20%, usually 50%" in result.message) == (state == "fail")
