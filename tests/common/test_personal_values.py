"""A personal value leaves the source only where the user asked, and files are no more open than they need be."""

import json
import os
import stat
from pathlib import Path

import polars as pl
import pytest

from ebbline.common import personal
from tests.support.events import changed, events, on
from tests.support.web import serving
from tests.support.world import cli, noon, pushed

EMAILS = pl.format("buyer{}@example.com", pl.col("id") % 10)
NAMES = pl.format("Quillfeather{}", pl.col("id") % 10)


@pytest.mark.parametrize(
    "name", ["customer_email", "E-Mail", "billingAddress", "user.phone", "last_name", "name", "ip", "created_by", "ssn"]
)
def test_a_column_is_personal_by_its_name(name):
    assert personal.is_personal_column(name)


@pytest.mark.parametrize(
    "name",
    ["email_status", "is_phone", "country", "product_name", "card_type", "ship_mode", "customer_segment", "company"],
)
def test_a_column_about_a_personal_value_is_not(name):
    assert not personal.is_personal_column(name)


@pytest.mark.parametrize(
    "value",
    [
        *("ask ada@example.org", "+49 30 1234567", "(212) 765-4321", 2127654321, "078-05-1120", "192.0.2.17"),
        *("jane%40example.com", "de89370400440532013000"),
        *("2001:db8::7", "4111 1111 1111 1111", "DE89 3704 0044 0532 0130 00", "12 Elm Street", "Lindenstraße 4"),
    ],
)
def test_a_value_is_personal_by_its_shape(value):
    assert personal.is_personal_value(value)


@pytest.mark.parametrize(
    "value", ["NL", "New York", "4.9.1", "2026-03-01", "2026-03-01 10:00:00", "10:30:00", 20260301, 0.123456789012]
)
def test_an_ordinary_value_is_not(value):
    assert not personal.is_personal_value(value)


def watched(world, frame, checks=None, **keys):
    frame.write_parquet("t.parquet")
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": checks or {"all": {"type": "watch"}}, **keys}})
    return world.run()


def in_one_customers_rows(column, values):
    frame = events().select("at", "id", "country", "amount", values.alias(column))
    return changed(frame, "amount", None, on() & (pl.col("id") % 10 == 3))


def everywhere(world):
    return json.dumps(world.said()).encode() + world.stored_bytes()


@pytest.mark.parametrize(
    ("column", "values", "word"),
    [("customer_email", EMAILS, b"@example.com"), ("who", EMAILS, b"@example.com"), ("customer_name", NAMES, b"Quill")],
)
def test_ten_repeating_values_are_neither_quoted_nor_stored(world, column, values, word):
    checks = {"all": {"type": "watch"}, "filled": {"type": "not_null", "column": "amount"}}
    checks["mix"] = {"type": "distribution", "column": column}
    results = watched(world, in_one_customers_rows(column, values), checks, use=["standard"])
    assert "fail" in {result.state for result in results}
    assert cli("init", "t.parquet", "--config", "new.yml").code == 0
    assert (
        word
        not in everywhere(world) + Path("new.yml").read_bytes() + cli("why", "t", "--as-of", world.now).out.encode()
    )


def test_a_fault_in_one_customers_rows_is_placed_by_its_column_alone(world):
    (result,) = watched(world, in_one_customers_rows("customer_email", EMAILS))
    assert "All of them have `customer_email = [redacted]`." in result.message
    assert "customer_email" not in result.causes[0]["query"]


def test_a_column_under_segments_is_named_since_the_user_asked(world):
    checks = {"all": {"type": "watch", "segments": ["customer_email"]}}
    (result,) = watched(world, in_one_customers_rows("customer_email", EMAILS), checks)
    assert "buyer3@example.com" in result.message


@pytest.mark.parametrize("stray", ["ada@example.org", "Ada Quill, third floor"])
def test_a_stray_value_that_may_be_personal_is_counted_and_not_quoted(world, stray):
    frame = changed(
        changed(events(), "country", stray, pl.col("id") == 1_006_290), "country", "XX", pl.col("id") == 1_006_291
    )
    (result,) = watched(world, frame, {"known": {"type": "valid", "column": "country", "values": ["DE", "FR", "NL"]}})
    assert (result.numerator, "`XX` (1), 1 value that may be personal" in result.message) == (2, True)
    assert stray.encode() not in everywhere(world)


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
@pytest.mark.parametrize("cell", ["+49 30 1234567", "O'Quill"])
def test_an_engines_error_does_not_carry_a_cell(world, request, engine, cell):
    check = {"n": {"type": "valid", "sql": "CAST(phone AS INTEGER) > 0"}}
    if engine == "duckdb":
        watched(world, pl.DataFrame({"at": [noon()], "phone": [cell]}), check, redact=["phone"])
    else:
        (warehouse := request.getfixturevalue("warehouse")).sql("CREATE TABLE t AS SELECT %s::text AS phone", [cell])
        warehouse.configure({"t": {"source": "warehouse", "table": "t", "redact": ["phone"], "checks": check}})
        world.run()
    assert personal.REDACTED in world.said()[0]["summary"]
    assert cell[-5:].encode() not in everywhere(world)


def test_a_cell_that_a_file_cannot_be_read_by_is_not_quoted_if_its_column_is_redacted(world):
    Path("t.csv").write_text("code,x\n" + "1,1\n" * 30 + "Quillfeather,1\n")
    world.configure(
        {"t": {"file": "t.csv", "redact": "code", "checks": {"n": {"type": "volume", "min": 1, "where": "code > 0"}}}}
    )
    assert ((result := world.result()).reason_code, "Quill" in result.message) == ("wrong_type", False)


@pytest.mark.both_stores
def test_redact_clears_the_values_of_a_column_that_was_once_under_by(world):
    frame = events().with_columns(NAMES.alias("agency")).filter(~(on() & (pl.col("id") % 10 == 3)))
    assert "fail" in {each.state for each in watched(world, frame, {"rows": {"type": "volume", "by": "agency"}})}
    world.verdict(1, "new-normal")
    watched(world, frame, {"rows": {"type": "volume"}}, redact=["agency"])
    assert cli("db", "copy", "sqlite:///after.db").code == 0
    assert b"Quill" not in b"".join(file.read_bytes() for file in Path().glob("after.db*"))
    with serving(world) as client:
        assert client.get("/incidents/1").status_code == 200


def test_keys_that_are_personal_are_counted_and_not_listed(world):
    world.write("a.parquet", email=["a@example.org"])
    world.write("b.parquet", email=["a@example.org", "b@example.org"])
    check = {"all": {"type": "completeness", "against": "b", "key": ["email"]}}
    world.configure({"a": {"file": "a.parquet", "checks": check}, "b": {"file": "b.parquet", "checks": {}}})
    assert ("1 missing here" in world.result("a").message, b"b@example" in everywhere(world)) == (True, False)


@pytest.mark.both_stores
def test_redact_clears_what_is_stored_and_the_checks_go_on(world):
    frame = in_one_customers_rows("agency", NAMES)
    frame = changed(frame, "agency", "QuillfeatherX", on() & (pl.col("id") % 10 == 4))
    checks = {"mix": {"type": "distribution", "column": "agency", "min_effect": "5%"}}
    checks["filled"] = {"type": "not_null", "column": "amount", "show_rows": 2}
    watched(world, frame, checks, use=["standard"])
    cli("verdict", *(each.id for each in world.incidents()), "real")
    assert cli("db", "copy", "sqlite:///before.db").code == 0
    assert b"Quill" in b"".join(file.read_bytes() for file in Path().glob("before.db*"))

    results = watched(world, frame, checks, use=["standard"], redact=["agency"])
    assert {result.check: result.state for result in results}["everything"] == "fail"
    assert cli("db", "copy", "sqlite:///after.db").code == 0
    assert b"Quill" not in world.stored_bytes() + b"".join(file.read_bytes() for file in Path().glob("after.db*"))
    with serving(world) as client:
        assert [client.get(page).status_code for page in ("/incidents/1", "/dataset?name=t")] == [200, 200]


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize(("original", "folders"), [(0o600, 0o700), (0o640, 0o710), (0o644, 0o711)])
def test_a_gates_copy_is_no_more_open_than_its_original(world, usual_umask, original, folders):
    world.configure({"orders": {"file": "t.parquet", "checks": {"rows": {"type": "volume", "min": 1}}}})
    world.write("t.parquet", x=[1]).chmod(original)
    copy = Path(world.gate("s1").location)
    assert (mode(copy), {mode(folder) for folder in copy.parents[:3]}) == (original, {folders})


def test_the_store_is_private_and_an_open_one_is_closed(usual_umask):
    Path("ebbline.yml").write_text("datasets: {orders: {pushed: true}}")
    cli("status")
    assert (mode(".ebbline"), {mode(file) for file in Path(".ebbline").iterdir()}) == (0o700, {0o600})
    Path(".ebbline/store.db").chmod(0o644)
    cli("status")
    assert mode(".ebbline/store.db") == 0o600


@pytest.mark.parametrize("typed", ["postgres//u:hunter2@host/d", "postgres:/u:hunter2@host/d", "u:hunter2@host/d"])
def test_a_mistyped_url_does_not_show_its_password(typed):
    refused = cli("init", typed)
    assert (refused.code, "hunter2" in refused.out + refused.err, "as a URL" in refused.err) == (1, False, True)


def test_two_tokens_with_one_value_are_refused(world):
    tokens = {"board": {"token": "one-and-the-same"}, "robot": {"token": "one-and-the-same", "rights": "admin"}}
    Path("ebbline.yml").write_text(json.dumps({"datasets": {"t": {"pushed": True}}, "access": {"tokens": tokens}}))
    refused = cli("validate")
    assert (refused.code, "board and robot" in refused.err, "one-and" in refused.err) == (1, True, False)


def test_signing_out_ends_an_earlier_sign_in_of_the_same_browser_too(world, monkeypatch):
    world.configure({"t": pushed()})
    monkeypatch.setenv("EBBLINE_API_TOKEN", "shared-token")
    with serving(world) as client:
        client.get("/signin")
        form, cookies = {"csrf": client.cookies["ebbline_csrf"], "token": "shared-token"}, []
        for _ in range(2):
            cookies.append(client.post("/signin", data=form).cookies["ebbline_session"])
        client.post("/signout", data=form)
        assert [client.get("/", headers={"cookie": f"ebbline_session={each}"}).status_code for each in cookies] == [
            303,
            303,
        ]
