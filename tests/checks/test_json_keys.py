"""`watch` follows the keys of JSON."""

import json

import pytest

from ebbline.checks.metrics.profiling.json_keys import MOST_KEYS
from tests.support.world import noon


def document(number, key="cart_value"):
    user = {"plan": ["free", "pro"][number % 2], "email": f"p{number % 5}@example.com"}
    return {key: 10 + number % 83, "user": user, "$os": "ios", "seen": {f"item{number}": 1}}


def watched(world, site, documents, kind="json", **keys):
    """`documents` gives a day's, from its offset."""
    rows = [(noon(offset), json.dumps(each)) for offset in range(-15, 1) for each in documents(offset)]
    table = site.put("events", at=("timestamp", [at for at, _ in rows]), payload=(kind, [text for _, text in rows]))
    world.configure({"t": table | {"time": "at", "checks": {"all": {"type": "watch"}}, **keys}}, sources=site.sources)
    return world.result()


def renamed(offset):
    return [document(60 * offset + n, "cartValue" if offset == 0 else "cart_value") for n in range(60)]


def test_a_renamed_key_is_named_with_its_successor(world, database):
    result = watched(world, database, renamed)
    assert (result.state, result.message) == ("fail", "In `payload`, `cart_value` is gone, and `cartValue` is new.")
    assert result.details["columns"] == 6  # The keys of `seen` are data, and are not followed.
    assert b"example.com" not in world.stored_bytes()


@pytest.mark.parametrize("database", ["duckdb", "sqlite"], indirect=True)
def test_json_that_is_kept_as_text_is_followed_too(world, database):
    assert "`cartValue` is new" in watched(world, database, renamed, kind="text").message


def test_a_nested_key_is_watched_like_a_column_and_can_be_redacted(world, database):
    def in_cents(offset):
        return [{"cart": {"sum": (10 + n + offset % 3) * (1 if offset else 100), "tier": "gold"}} for n in range(60)]

    result = watched(world, database, in_cents, redact="payload.cart.tier")
    assert "payload.cart.sum" in [cause["column"] for cause in result.causes]
    assert b"gold" not in world.stored_bytes()


def test_neither_the_fields_of_a_name_nor_the_keys_under_a_redacted_one_are_stored(world, database):
    document = {"full_name": {"last": "Quimby"}, "shares": {"CarolWu": 1}, "user": {"plan": "platinum"}}
    watched(world, database, lambda _: [document] * 9, redact="payload.shares")
    assert [text in world.stored_bytes() for text in (b"Quimby", b"CarolWu", b"platinum")] == [False, False, True]


def test_only_so_many_keys_are_followed(world, database):
    result = watched(world, database, lambda offset: [{f"k{key}": n + offset for key in range(70)} for n in range(3)])
    assert result.details["columns"] == 1 + MOST_KEYS
