"""Trains a Splink model without labels, and scores the pairs that the passes bring together."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import combinations
from tempfile import TemporaryDirectory
from typing import Literal

import duckdb
import polars as pl
from splink import DuckDBAPI, Linker
from splink.internals.exceptions import EMTrainingException, SplinkException

from ebbline.checks.entities.blocking import Pass, count_pairs
from ebbline.checks.entities.fields import MatchField, MatchModel, Odds
from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.duck import SETTINGS

SURE = 0.9  # the probability from which a pair matches
SIGNAL_BITS = 3  # an agreement is a signal if it makes a match eight times as likely
SMALLEST_POPULATION = 1000  # a smaller table says too little of how rare a value is
RANDOM_PAIRS, TRAINING_PAIRS, SESSIONS = 300_000, 100_000, 3
# What is assumed before training counts for so many pairs, and always for a share, since a table that is clean today
# teaches nothing of tomorrow's duplicates.
ASSUMED_MATCHES, ASSUMED_RANDOM_PAIRS, ASSUMED_SHARE, FEWEST_MATCHES_A_RECORD = 50, 5000, 0.2, 0.05
FOUND_EXACTLY = 0.6  # of the matches, by two equal fields
RECORDS_A_CHUNK = 250_000
MEMORY = "1500MB"  # beyond it, DuckDB works on disk

logging.getLogger("splink").setLevel(logging.ERROR)


def _assumed(field: MatchField) -> Odds:
    m = [level.among_matches for level in field.levels]
    u = [level.by_chance for level in field.levels]
    return Odds(m=[*m, 1 - sum(m)], u=[*u, 1 - sum(u)])


def _term_frequency(rows: pl.Expr, total: pl.Expr) -> pl.Expr:
    """Return how common a value is taken to be, if so many of the total have it."""
    return rows / pl.max_horizontal(total, SMALLEST_POPULATION)


def is_rare(field: MatchField, is_counted: pl.Expr) -> pl.Expr:
    """Tell whether a record's value is rare enough for an agreement on it to be a signal."""
    frequency = _term_frequency(is_counted.sum().over(field.value), is_counted.sum())
    return pl.col(field.value).is_not_null() & (frequency <= 2.0**-SIGNAL_BITS)


def _comparison(field: MatchField, odds: Odds) -> dict[str, object]:
    conditions = [*(level.sql for level in field.levels), "ELSE"]
    levels: list[dict[str, object]] = [
        {"sql_condition": sql, "m_probability": m, "u_probability": u}
        for sql, m, u in zip(conditions, odds["m"], odds["u"], strict=True)
    ]
    levels[0]["tf_adjustment_column"] = field.value
    blank = {"sql_condition": f"{field.value}_l IS NULL OR {field.value}_r IS NULL", "is_null_level": True}
    return {"output_column_name": field.value, "comparison_levels": [blank, *levels]}


def _rule(columns: Pass) -> str:
    return " AND ".join(f"l.{column} = r.{column}" for column in columns)


@contextmanager
def _linker(
    records: pl.DataFrame, fields: Sequence[MatchField], model: MatchModel, passes: Sequence[Pass] = ()
) -> Iterator[Linker]:
    population = max(len(records), SMALLEST_POPULATION)
    settings = {
        "link_type": "dedupe_only",
        "unique_id_column_name": "record",
        "probability_two_random_records_match": min(2 * model["matches_a_record"] / population, 0.1),
        "comparisons": [_comparison(field, model["odds"][field.name]) for field in fields],
        "blocking_rules_to_generate_predictions": [_rule(columns) for columns in passes],
        "retain_intermediate_calculation_columns": True,
        "em_convergence": 0.01,
        "max_iterations": 10,
    }
    with (
        TemporaryDirectory(prefix="ebbline-") as spill,
        duckdb.connect(config=SETTINGS | {"memory_limit": MEMORY, "temp_directory": spill}) as connection,
    ):
        try:
            connection.execute("SET enable_progress_bar = false")
            database = DuckDBAPI(connection)
            connection.from_arrow(records.to_arrow()).create("records")
            linker = Linker(database.register("records"), settings, log_level=None, validate_settings=False)
            for field in fields:
                counts = records[field.value].drop_nulls().value_counts(name="n")
                share = _term_frequency(pl.col("n"), pl.col("n").sum())
                shares = counts.select(field.value, share.alias(f"tf_{field.value}"))
                lookup = database.register(shares.to_arrow())
                linker.table_management.register_term_frequency_lookup(lookup, field.value)
            yield linker
        except (SplinkException, duckdb.Error) as error:  # its text may quote a matched value
            cause = type(error.__cause__ or error).__name__
            raise Unmeasurable("query_failed", f"Splink could not compare the records ({cause}).") from None


def _evident_matches(records: pl.DataFrame, pairs: dict[MatchField, int]) -> float:
    """Count the pairs that are equal in two independent fields, beyond those that chance explains."""
    excess = [0.0]
    for first, second in combinations(pairs, 2):
        by_chance = pairs[first] * pairs[second] / max(math.comb(len(records), 2), 1)
        if first.signal != second.signal and by_chance < len(records):
            excess.append(count_pairs(records, (first.value, second.value)) - 2 * by_chance)
    return max(excess)


def _blend_in(
    linker: Linker, fields: Sequence[MatchField], model: MatchModel, which: Literal["m", "u"], weight: float
) -> None:
    """Move the model's assumed probabilities towards those that the linker has learned."""
    comparisons = linker.misc.save_model_to_json()["comparisons"]
    for field in fields:
        odds = model["odds"][field.name]
        learned = [
            level.get(f"{which}_probability") or 0 for level in comparisons[field.place]["comparison_levels"][1:]
        ]
        mixed = [(1 - weight) * old + weight * new for old, new in zip(odds[which], learned, strict=True)]
        odds[which] = [float(f"{share / sum(mixed):.4g}") for share in mixed]


def train(distinct: pl.DataFrame, fields: Sequence[MatchField]) -> MatchModel:
    """Train a model. The records must all differ, since copies say nothing of how an entity's records vary."""
    equal_pairs = {field: count_pairs(distinct, (field.value,)) for field in fields}
    evident = _evident_matches(distinct, equal_pairs)
    odds = {field.name: _assumed(field) for field in fields}
    a_record = max(evident / FOUND_EXACTLY / max(len(distinct), 1), FEWEST_MATCHES_A_RECORD)
    model = MatchModel(records=len(distinct), matches_a_record=round(a_record, 4), odds=odds)
    if len(distinct) < 2:
        return model
    sampled = min(math.comb(len(distinct), 2), RANDOM_PAIRS)
    sample = distinct.sort(pl.col("record") * 2654435761 % 2**32).head(math.isqrt(2 * RANDOM_PAIRS))
    with _linker(sample, fields, model) as linker:
        linker.training.estimate_u_using_random_sampling(2.1 * RANDOM_PAIRS, min_count_per_level=None, num_chunks=1)
        _blend_in(linker, fields, model, "u", weight=sampled / (sampled + ASSUMED_RANDOM_PAIRS))
    if evident < ASSUMED_MATCHES:
        return model
    with _linker(distinct, fields, model) as linker:
        for field in _most_telling(equal_pairs):
            with suppress(EMTrainingException):  # its sample had no pairs
                linker.training.estimate_parameters_using_expectation_maximisation(
                    _rule((field.value,)), estimate_without_term_frequencies=True, max_pairs=TRAINING_PAIRS
                )
        _blend_in(linker, fields, model, "m", weight=(1 - ASSUMED_SHARE) * evident / (evident + ASSUMED_MATCHES))
    return model


def _most_telling(pairs: dict[MatchField, int]) -> list[MatchField]:
    """Choose the fields to train on. Among the pairs that are equal in one, training sees how the others agree."""
    return sorted((field for field in pairs if pairs[field] >= ASSUMED_MATCHES), key=lambda f: pairs[f])[:SESSIONS]


def likely_pairs(
    records: pl.DataFrame, fields: Sequence[MatchField], model: MatchModel, passes: Sequence[Pass]
) -> pl.DataFrame:
    """Return `left`, `right`, `weight`, and under each field's `value` whether its agreement is a signal."""
    agreements = []
    for field in fields:
        levels = [str(len(field.levels) - place) for place, level in enumerate(field.levels) if level.is_signal]
        bits = f"mw_{field.value} + mw_tf_adj_{field.value}"
        agreements.append(f"gamma_{field.value} IN ({', '.join(levels)}) AND {bits} >= {SIGNAL_BITS} AS {field.value}")
    wanted = f'record_l AS "left", record_r AS "right", match_weight AS weight, {", ".join(agreements)}'
    with _linker(records, fields, model, passes) as linker:
        chunks = len(records) // RECORDS_A_CHUNK + 1
        scored = linker.inference.predict(SURE, num_chunks_left=chunks, warning_mode="never")
        pairs: pl.DataFrame = scored.as_duckdbpyrelation().project(wanted).pl()
    return pairs.sort("left", "right")
