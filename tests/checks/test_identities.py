"""History is stored under a digest of what is measured. These are the digests in released stores."""

import pytest

from ebbline.checks.registry import CHECK_TYPES
from ebbline.config.model import Dataset

RELEASED = [
    ("5cdc0ef34dc0ce9e", {"type": "volume"}),
    ("6251fa11411a5834", {"type": "volume", "by": ["country"], "where": "amount > 0"}),
    ("5bc305ba53f4dabc", {"type": "metric", "sql": "avg(amount)"}),
    ("e6465d9416cd67be", {"type": "freshness", "max_age": "1d"}),
    (
        "fde462e81c9504ba",
        {"type": "freshness", "max_age": "1d", "column": "loaded_at", "against": "ledger", "against_column": "at"},
    ),
    ("1ab6a2098ce74f81", {"type": "freshness", "max_age": "1d", "on_time": "99%"}),
    ("8bc926cacbcbf9cf", {"type": "lag", "column": "loaded_at", "max_lag": "1h"}),
    (
        "cc5941603684f3d6",
        {"type": "lag", "column": "loaded_at", "since": "paid_at", "quantile": "99%", "max_lag": "1h"},
    ),
    ("671f1980e64e2338", {"type": "schema"}),
    ("671f1980e64e2338", {"type": "schema", "columns": {"id": "integer"}, "policy": "exact"}),
    ("eeed5d28cdb62c74", {"type": "not_null", "column": "id"}),
    ("7cdc294b6d06b2e7", {"type": "not_null", "column": "id", "placeholders": True, "sample": {"share": "1%"}}),
    (
        "0bd78b854d877ecd",
        {"type": "not_null", "column": "id", "placeholders": ["-"], "show_rows": 3, "redact": ["email"]},
    ),
    ("6030767f45ce0ecd", {"type": "unique", "columns": ["id"]}),
    ("80ecb3b73e60fab8", {"type": "unique", "columns": ["id", "shop"], "up_to": 2, "of": "email"}),
    ("19633951ca3f3756", {"type": "valid", "column": "amount", "min": 0, "max": "9.5", "warn": {"max": 5}}),
    (
        "2cc313f954306e18",
        {"type": "valid", "column": "status", "values": ["paid", 1], "pattern": "[a-z]+", "nullable": True},
    ),
    (
        "c8eccaae765ebb3f",
        {"type": "valid", "sql": "a < b", "sample": {"weight": "amount", "every": 1000, "confidence": "99%"}},
    ),
    ("59e70e02778966be", {"type": "references", "column": "id", "against": "ledger"}),
    (
        "ecf571ff7533b462",
        {
            "type": "references",
            "column": "id",
            "against": "ledger",
            "against_column": "k",
            "lateness": "70m",
            "value": "amount",
        },
    ),
    ("7a6fd5c675242c82", {"type": "distribution", "column": "amount"}),
    ("6502749b8ae71daa", {"type": "distribution", "column": "code", "categorical": True}),
    ("9f1ab4b541b2f337", {"type": "coverage", "by": ["shop"], "manifest": "shops.csv"}),
    ("1c5516fb4d5454d8", {"type": "coverage", "by": ["shop"], "manifest": "shops.csv", "read": {"delimiter": ";"}}),
    ("4d72853df8faa0d0", {"type": "completeness", "against": "ledger", "key": ["id"]}),
    (
        "c38276792adb2c58",
        {
            "type": "completeness",
            "against": "ledger",
            "key": ["id"],
            "against_key": ["k"],
            "compare": ["amount"],
            "against_where": "paid",
        },
    ),
    ("5ca48ffe0e0b49d0", {"type": "reconciliation", "against": "ledger"}),
    (
        "fbda2d620a15b1b4",
        {
            "type": "reconciliation",
            "against": "ledger",
            "sum": "amount",
            "against_sum": "total",
            "key": ["id"],
            "count": False,
        },
    ),
    ("967edb9811ec5c97", {"type": "watch"}),
    ("33a65fd83038506a", {"type": "watch", "ignore": ["note"], "segments": []}),
    ("d1f0863b846232e2", {"type": "restatement"}),
    ("44820042bd232b61", {"type": "duplicates", "key": ["id"], "match": {"who": "name", "tel": "phone"}}),
    ("31295399b1db33b4", {"type": "dbt", "node": "model.shop.orders"}),
    ("c9959d32975d587a", {"type": "deploy"}),
    ("c327920e94551ecb", {"type": "unique", "columns": ["id"], "scope": "table"}),
    ("0808f292cbbdcded", {"type": "not_null", "columns": ["a", "b"]}),
    ("b5e0d8b33bb32aff", {"type": "references", "columns": ["a", "b"], "against": "p"}),
]


def digest_of(check):
    dataset = {"file": "t.parquet", "time": "at", "checks": {"c": check | {"reason": "r"}}}
    return Dataset.model_validate(dataset).metric_digests["c"]


@pytest.mark.parametrize(("digest", "check"), RELEASED)
def test_a_metric_keeps_the_identity_that_its_history_is_stored_under(digest, check):
    assert digest_of(check) == digest
    assert digest_of(check | {"severity": "info", "owner": "someone", "recover_after": 3}) == digest


def test_every_type_of_check_has_its_identity_pinned():
    assert {check["type"] for _, check in RELEASED} == CHECK_TYPES.keys() - {"published_age", "quarantine_review"}
