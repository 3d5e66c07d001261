"""`duplicates` and `ebbline entities`: records that describe one entity under several keys."""

import copy
import json
import logging
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.people import people
from ebbline.checks.entities import blocking, linking, matching
from ebbline.checks.entities import records as fetching
from ebbline.checks.entities.cleaning import cleaned
from ebbline.checks.entities.fields import MatchField, fields_of
from ebbline.common.errors import EbblineError
from ebbline.store.record_table import metadata
from ebbline_baselines.series import Points, judge_series
from ebbline_baselines.terms import DetectorSpec
from tests.support.world import cli, noon

MATCH = {"name": "name", "address": "address", "postcode": "postcode", "phone": "phone"}
CLEAN = people(120, repeated=0).drop("entity")
PLACEHOLDER = "3125550199"
SPLINK_ANSWERS = {}


@pytest.fixture(autouse=True)
def splink_is_asked_once(monkeypatch):
    """Splink takes most of these tests' time, and many of them give it the same records."""

    def remembered(function):
        def ask(records, *arguments):
            question = function.__name__, records.write_json(), repr(arguments)
            if question not in SPLINK_ANSWERS:
                SPLINK_ANSWERS[question] = function(records, *arguments)
            return copy.deepcopy(SPLINK_ANSWERS[question])

        return ask

    for function in (linking.train, linking.likely_pairs):
        monkeypatch.setattr(linking, function.__name__, remembered(function))


def again(rows, first_id, **changes):
    return rows.with_columns(id=pl.int_range(first_id, first_id + len(rows)), **changes)


def customers(world, rows, time=None, dataset=None, **keys):
    rows.write_parquet(world.folder / "customers.parquet")
    check = {"type": "duplicates", "key": ["id"], "match": MATCH, "allow": 0, "severity": "critical"} | keys
    dataset = (
        {"file": "customers.parquet", "checks": {"same": check}} | ({"time": time} if time else {}) | (dataset or {})
    )
    world.configure({"customers": dataset})


def entity_map(world, *arguments):
    done = cli("entities", "customers.same", "--output", "map.csv", *arguments)
    assert done.code == 0, done.err
    return pl.read_csv(world.folder / "map.csv"), " ".join(done.out.split())


def clusters(rows, kinds=MATCH):
    fields = fields_of(kinds)
    return matching.match(rows.select(pl.col(field.name).alias(field.value) for field in fields), fields, None)


def everything_stored(world):
    with world.store.read() as db:
        return str([db.execute(table.select()).all() for table in metadata.tables.values()])


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [
        ("name", "  José O'Brien-Smith", "JOSE OBRIEN SMITH"),
        ("name", "ИВАН Петров", "иван  петров"),
        ("address", "12 North Main Street, Apt. 4", "12 N. Main St apartment 4"),
        ("postcode", "sw1a 1aa", "SW1A1AA"),
        ("postcode", "02134-1000", "2134.0"),
        ("phone", "+44 20 7946 0958", "(020) 7946-0958 ext. 12"),
        ("email", "Ada+shop@Example.com ", "ada@example.com"),
        ("date", "1980-03-04 00:00:00", "1980/3/4"),
        ("date", "19800304", "1980-03-04"),
        ("phone", "212-765-4321 extension 12", "2127654321 #7"),
        ("postcode", "02134 1234", "02134"),
    ],
)
def test_two_spellings_of_a_value_are_cleaned_to_one(kind, one, other):
    (value,) = pl.DataFrame({"value0": [one, other]}).select(cleaned(MatchField("x", kind, 0))).to_series().unique()
    assert value


@pytest.mark.parametrize(
    ("kind", "blank"),
    [
        *[("name", "N/A"), ("exact", " "), ("text", "unknown"), ("phone", "000-000-0000"), ("phone", "123-456-7890")],
        *[("email", "noemail@example.com"), ("date", "01/01/1900"), ("postcode", "00000"), ("address", "-")],
    ],
)
def test_a_word_for_no_value_is_none(kind, blank):
    assert pl.DataFrame({"value0": [blank]}).select(cleaned(MatchField("x", kind, 0))).item() is None


def test_a_model_trained_on_a_clean_table_finds_later_mistyped_records():
    model, later, fields = clusters(CLEAN).model | {"records": 500}, people(3000, repeated=0.1), fields_of(MATCH)
    found = matching.match(later.select(pl.col(f.name).alias(f.value) for f in fields), fields, model)
    first = found.records["first"]
    assert (later["entity"][first] == later["entity"]).all()
    assert (first != later["id"]).sum() > 280


def test_one_signal_merges_nothing_and_neither_do_numbered_neighbours():
    first = CLEAN.head(3)
    rows = [
        CLEAN,
        again(first, 200, address=None, postcode=None, phone=pl.col("phone").str.reverse()),  # namesakes
        again(first, 300, name=None, phone=pl.col("phone").str.slice(3).str.reverse()),  # an address, with its postcode
        pl.DataFrame({"id": [350, 351], "name": "Ada Quill", "address": ["12 Elm St Apt 1", "12 Elm St Apt 2"]}),
        pl.DataFrame({"id": range(400, 450)}).with_columns(
            name=pl.format("Customer {}", "id"),
            address=pl.format("{} Mill Road", "id"),
            postcode=pl.lit("10115"),
            phone=pl.format("5550{}", "id"),
        ),
    ]
    assert clusters(pl.concat(rows, how="diagonal_relaxed")).merges.is_empty()


def test_a_periods_records_are_matched_against_all_earlier_ones_and_no_value_is_kept(world, caplog):
    caplog.set_level(logging.DEBUG)
    SPLINK_ANSWERS.clear()  # so that Splink runs, and logs
    old, new = CLEAN.head(100).with_columns(at=noon(-900)), CLEAN.tail(20).with_columns(at=noon())
    retyped = again(old.head(2), 500, at=noon(), name=pl.col("name").str.to_uppercase(), phone=None)
    early, late = again(old[5], 600, at=noon(-20)), again(old[6], 700, at=noon(1))
    customers(world, pl.concat([late, retyped, new, early, old], how="vertical_relaxed"), "at")
    result = next(each for each in world.run() if each.state == "fail")
    assert (result.numerator, result.denominator, result.reason_code) == (2, 22, "bad_rows")
    assert "id=500 repeats id=0 (alike in address, name, postcode)" in result.message
    assert '"id" = 501' in result.details["query"]
    said = (everything_stored(world) + json.dumps(world.receiver.bodies("/pager")) + caplog.text).lower()
    assert "SELECT" in json.dumps(world.receiver.bodies("/pager"))
    assert "id=500" in json.dumps(world.receiver.bodies("/pager"))
    assert not [value for name in ("name", "address", "phone") for value in CLEAN[name] if value.lower() in said]


def test_a_learned_band_lets_the_usual_share_pass_in_each_slice_and_fails_a_retry(world):
    base = people(35 * 12, repeated=0).drop("entity")
    base = base.with_columns(at=noon() - timedelta(days=1) * (pl.col("id") // 12), app=pl.col("id") % 2)
    retried = again(base.filter(pl.col("id") < 12, app=1), 2000)
    usual = again(base.filter(pl.col("id") % 12 == 0), 1000)
    customers(world, pl.concat([base, usual, retried]), "at", allow=None, by="app")
    results = {each.slice["app"]: each for each in world.run() if each.period == "2025-06-10"}
    assert [(results[app].state, results[app].numerator) for app in (0, 1)] == [("pass", 1), ("fail", 6)]
    assert (results[1].denominator, results[1].reason_code) == (12, "above_band")


def test_a_share_that_is_often_zero_gets_a_narrow_band():
    repeats = np.append(np.random.default_rng(1).binomial(100, np.linspace(0, 0.05, 44)), 30)
    spec = DetectorSpec(direction="up", counts=False, may_accumulate=False, is_rare_share=True)
    points = Points(np.zeros(45, int), np.arange(45), repeats / 100, None, np.full(45, 100.0))
    assert judge_series([spec], points).detections.upper[-1] < 0.25


@pytest.mark.both_stores
def test_ids_outlast_new_records_and_an_edit_that_is_undone(world, monkeypatch):
    monkeypatch.setattr(matching, "ENOUGH_TO_KEEP", 100)
    rows = pl.concat([again(CLEAN, 100), again(CLEAN.head(5), 500, phone=None)], how="vertical_relaxed")
    customers(world, rows)
    before, said = entity_map(world)
    assert before.columns == ["id", "entity", "rule_version", "review"]
    assert "125 records describe 120 entities, under rule version 1" in said
    customers(world, rows, match={"name": "name", "phone": "phone"})
    edited, _ = entity_map(world)
    assert (edited["entity"].n_unique(), edited["rule_version"][0]) == (125, 2)

    monkeypatch.setattr(linking, "train", None)  # the first version's model serves again
    customers(world, pl.concat([again(CLEAN.head(10), 1), rows]).reverse())
    after, _ = entity_map(world)
    assert after.tail(125).equals(before.with_columns(rule_version=pl.lit(3, pl.Int64)))
    assert after["entity"][:10].equals(before["entity"][:10])
    assert world.result().rule_version == 3


def test_a_key_may_have_two_columns_and_the_map_keeps_text_as_text(world):
    rows = pl.concat([CLEAN.with_columns(app=pl.lit("=shop")), CLEAN.head(3).with_columns(app=pl.lit("crm"))])
    rows = pl.concat([rows, rows.head(1), rows.head(1).with_columns(app=None)], how="vertical_relaxed")
    customers(world, rows, key=["app", "id"])
    found, said = entity_map(world, "--sample", "sample.csv")
    assert (len(found), found["entity"].n_unique(), set(found["app"])) == (123, 120, {"'=shop", "crm"})
    assert "1 row with a repeated key, not counted. 1 row with a null key" in said
    sample = pl.read_csv("sample.csv")
    assert sample.columns[:6] == ["app_l", "app_r", "id_l", "id_r", "match", "agreed"]
    assert sample["name_l"].to_list() == CLEAN["name"][:3].to_list()

    missed = pl.DataFrame({"app_l": "=shop", "app_r": "=shop", "id_l": 50, "id_r": [52, 51], "match": ["yes", "no"]})
    pl.concat([sample.with_columns(match=pl.Series(["Yes", "no", None])), missed], how="diagonal_relaxed").write_csv(
        "labels.csv"
    )
    assert "has labels" in cli("entities", "customers.same", "--sample", "labels.csv").err
    figures = cli("entities", "customers.same", "--labels", "labels.csv", "--json").json
    assert [figures[name] for name in ("pairs", "precision", "recall", "blocking_recall")] == [4, 0.5, 0.5, 0.5]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a,b,match\n1,2,yes\n", "no column named 'id_l'"),
        ("id_l,id_r,match\n1,2,yes\n3,4,maybe\n", "labels.csv:3: 'maybe' in match is neither yes nor no"),
        ("id_l,id_r,match\n1,2,\n", "no pair has a label"),
        ("id_l;id_r;match\r\n1;2;no\r\n999;4;yes\r\n", "labels.csv:3: '999' in id_l is not the key of a record"),
    ],
)
def test_a_bad_file_of_labels_is_refused_with_its_place(world, text, complaint):
    customers(world, CLEAN.head(10))
    (world.folder / "labels.csv").write_text(text)
    done = cli("entities", "customers.same", "--labels", "labels.csv", "--output", "map.csv")
    assert (done.code, complaint in done.err, (world.folder / "map.csv").exists()) == (1, True, False), done.err


def test_a_cluster_above_twenty_is_marked_and_not_merged_but_still_fails_the_check(world):
    copies = [again(CLEAN[[place] * count], 10_000 * (place + 1)) for place, count in enumerate((19, 20, 3000))]
    customers(world, pl.concat([CLEAN, *copies]))
    found, _ = entity_map(world)
    assert found.filter("review")["entity"].n_unique() == found["review"].sum() == 21 + 3001
    assert found["entity"].value_counts()["count"].max() == 20
    result = world.result()
    assert (result.numerator, result.details["in_review"]) == (3039, 3022)


def test_a_placeholder_is_no_signal_and_only_the_terminal_sees_it(world):
    namesakes = again(CLEAN.head(5), 500, address=pl.format("{} Far Lane", "id"), postcode=None)
    rows = pl.concat([CLEAN, namesakes], how="vertical_relaxed").with_columns(phone=pl.lit(PLACEHOLDER))
    customers(world, pl.concat([rows, again(CLEAN[[7] * 200], 1000)]), allow=200)
    result, (_, said) = world.result(), entity_map(world)
    assert result.state == "pass"
    assert "125 records share one value of phone. That value is a placeholder" in result.message
    assert PLACEHOLDER in said
    assert PLACEHOLDER not in everything_stored(world)


def test_a_pass_with_too_many_pairs_is_refused_and_with_none_left_the_check_is_unknown(world, monkeypatch):
    monkeypatch.setattr(blocking, "PAIRS_ANYWAY", 0)
    rows = CLEAN.with_columns(city=pl.when(pl.col("id") < 90).then(pl.lit("Leeds")).otherwise(pl.lit("York")))
    customers(world, rows, match={"name": "name", "phone": "phone", "city": "exact"})
    assert "90 records share one value of city. A pass on it alone would make too many pairs" in world.result().message

    rows = people(2000).with_columns(city=pl.lit("Leeds"))
    customers(world, rows, match={"name": "name", "city": "exact"})
    result = world.result()
    assert (result.state, result.reason_code) == ("unknown", "too_costly")
    assert "2,000 records share one value of city" in result.message
    assert "Leeds" in cli("entities", "customers.same").err
    assert "Leeds" not in everything_stored(world)


@pytest.mark.parametrize("allow", ["100%", None])
def test_a_collapse_of_the_entities_fails_until_it_is_the_new_normal(world, allow):
    customers(world, CLEAN, allow=allow)
    assert world.result().state != "fail"
    world.later("1d")
    customers(world, again(pl.concat([CLEAN.head(40)] * 3), 0), allow=allow)
    result = world.result()
    assert result.reason_code == "entities_collapsed"
    assert (result.state, result.details["collapse"]) == ("fail", {"before": 120, "now": 40})
    world.verdict(world.incidents()[-1].id, "new-normal")
    assert world.result().state != "fail"
    customers(world, CLEAN, allow=allow, where="id < 15")  # fewer records are no collapse
    assert world.result().state != "fail"


def test_a_gate_matches_its_candidate_against_the_datasets_earlier_records(world):
    customers(world, CLEAN.head(100).with_columns(at=noon(-3)), "at")
    pl.concat([CLEAN.tail(20), again(CLEAN.head(4), 500)]).with_columns(at=noon()).write_parquet("new.parquet")
    decision = world.gate("s1", dataset="customers", file=world.folder / "new.parquet")
    assert (decision.decision, decision.results[0].numerator) == ("hold", 4)


def test_too_little_or_too_much_to_compare_is_unknown(world, monkeypatch):
    customers(world, CLEAN.with_columns(name=pl.lit("unknown"), phone=pl.lit("0000000")))
    assert ((result := world.result()).state, result.reason_code) == ("unknown", "no_value")
    monkeypatch.setattr(fetching, "MOST_RECORDS", 119)
    customers(world, CLEAN)
    assert "There are 120 records, and `duplicates` fetches at most 119" in world.result().message


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"match": {"address": "address", "postcode": "postcode"}}, "two independent signals"),
        ({"min_effect": 5}, "write it with a %"),
        ({"key": ["phone"]}, "phone cannot be in `match` and in `key`"),
        ({"match": MATCH | {"name": "nmae"}}, "match.name"),
    ],
)
def test_a_match_that_cannot_work_is_a_config_error(world, keys, complaint):
    with pytest.raises(EbblineError, match=complaint):
        customers(world, CLEAN, **keys)


def test_without_the_extra_the_config_says_what_to_install(world, monkeypatch):
    monkeypatch.setattr("ebbline.checks.types.duplicates.find_spec", lambda name: None)
    with pytest.raises(EbblineError, match=r"customers.*same.*the extra `entities`"):
        customers(world, CLEAN)
