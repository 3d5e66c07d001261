from datetime import UTC, datetime, timedelta

import pytest

from ebbline.sources.statements.columns import KnownTable, follow_columns
from ebbline.sources.statements.masking import masked, masked_model
from ebbline.sources.statements.rerunning import rerun_of
from ebbline.sources.statements.versions import Statement, as_run_with, is_same, query_of

KNOWN = [
    KnownTable("o", ["shop.orders"], ["id", "Buyer ID", "amount", "day"]),
    KnownTable("c", ["shop.customers"], ["Buyer ID", "tier"]),
    KnownTable("u", ["unlisted"], []),
]
AT = datetime(2025, 6, 10, 3, tzinfo=UTC)


def names(sources):
    return " ".join(sorted(".".join(source) for source in sources))


@pytest.mark.parametrize(
    ("sql", "made_from", "decisive"),
    [
        (
            """with paid as (select * from db.shop.orders where amount > 0), unused as (from customers where tier = 1)
            select paid.id, tier as level from paid left join shop.customers using ("Buyer ID")""",
            {"id": "o.id", "level": "c.tier"},
            "c.buyer_id o.amount o.buyer_id",
        ),
        ("select id as x from orders union all select tier from customers", {"x": "c.tier o.id"}, ""),
        (
            "select day, sum(amount) s, s * 2 t from orders group by 1",
            {"day": "o.day", "s": "o.amount", "t": "o.amount"},
            "o.day",
        ),
        ("select id from orders except select tier from customers", {"id": "c.tier o.id"}, "c.tier o.id"),
        (
            "select id from orders where exists (from customers where tier = day)",
            {"id": "o.id"},
            "c.buyer_id c.tier o.day",
        ),
        ("select sum(amount) over w as x from orders window w as (order by day)", {"x": "o.amount o.day"}, ""),
        ("select id from orders order by amount limit 5", {"id": "o.id"}, "o.amount"),
        ("with x as (select * from unlisted) select a + 1 as b from x", {"b": "u.a"}, ""),
        ("select id from (orders join customers on ((orders.id = customers.tier)))", {"id": "o.id"}, "c.tier o.id"),
        ("select distinct on (id) id from orders order by id, day", {"id": "o.id"}, "o.day o.id"),
        ("create view v (n) as select amount from orders", {"n": "o.amount"}, ""),
    ],
)
def test_columns_are_followed_through_a_query(sql, made_from, decisive):
    lineage = follow_columns(sql, "duckdb", KNOWN)
    assert {name: names(sources) for name, sources in lineage.made_from.items()} == made_from
    assert names(lineage.decisive) == decisive


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [("bigquery", "select amount from `p.shop.orders`"), ("snowflake", "select AMOUNT from P.SHOP.ORDERS"),
     ("mysql", "select `shop`.`orders`.`amount` AS `amount` from `shop`.`orders`")],
)  # fmt: skip
def test_each_dialect_names_its_tables_in_its_own_way(dialect, sql):
    assert follow_columns(sql, dialect, KNOWN).copies == {"amount": ("o", "amount")}


@pytest.mark.parametrize("sql", ["selec x y z", "pivot orders on day", "select 1; select 2", "delete from orders", ""])
def test_sql_that_cannot_be_followed_has_no_lineage(sql):
    assert follow_columns(sql, "duckdb", KNOWN) is None


def test_a_statement_that_writes_is_never_taken_for_a_query():
    assert query_of("with gone as (delete from orders returning *) select * from gone", "postgres") is None
    assert query_of("select * into copy from orders", "postgres") is None


def version(written, compiled=None, days=0, **keys):
    return Statement("dbt", "duckdb", written, compiled or written, AT + timedelta(days=days), **keys)


@pytest.mark.parametrize(
    ("new", "same"),
    [
        ("SELECT a AS b -- why\nFROM t\nWHERE day > '2025-01-01'", True),
        ("select a b from t where day > '2025-01-02'", False),
        ("select a c from t where day > '2025-01-01'", False),
    ],
)
def test_a_comment_or_a_layout_is_no_change_and_a_written_date_is(new, same):
    assert is_same(version("select a b from t where day > '2025-01-01'"), version(new, days=1)) is same


@pytest.mark.parametrize(("day", "same"), [("2025-06-11", True), ("2025-07-10", False), ("2019-01-01", False)])
def test_a_filled_in_date_may_move_with_the_clock_and_no_further(day, same):
    written = "select '{{ invocation_id }}' id from t where day < '{{ day }}'"
    compiled = "select '{}2222222-aaaa-4bbb-8ccc-dddddddddddd' id from t where day < '{}'"
    old, new = version(written, compiled.format(1, "2025-06-10")), version(written, compiled.format(2, day), 1)
    assert is_same(old, new) is same
    assert (as_run_with(old, new) == new.compiled) is same


def test_an_incremental_branch_is_no_change_and_a_variable_is():
    written = "select a * {{ var('x') }} from s {% if is_incremental() %} where day > current_date {% endif %}"
    first = version(written, "select a * 2 from s", is_incremental=True)
    assert is_same(first, first._replace(compiled="select a * 2 from s where day > current_date"))
    assert not is_same(first, first._replace(compiled="select a * 3 from s"))


@pytest.mark.parametrize(("old", "new"), [("2", "3"), ("true", "false"), ("net", "gross"), ("(4, 5)", "(4, 5, 6)")])
def test_a_variable_that_changes_with_a_full_refresh_is_a_change(old, new):
    written = """select f({{ var('x') }}) from s where {% if is_incremental() %} day > (select max(day) from {{ this }})
        {% else %} day >= '2020-01-01' {% endif %}"""
    daily = version(written, f"select f({old}) from s where day > (select max(day) from shop.m)", is_incremental=True)
    assert is_same(daily, daily._replace(compiled=f"select f({old}) from s where day >= '2020-01-01'"))
    assert not is_same(daily, daily._replace(compiled=f"select f({new}) from s where day >= '2020-01-01'"))


def test_a_rerun_leaves_out_the_filter_on_its_own_table():
    sql = "select * from s where a > 1 and (day > (select max(day) from shop.orders) or day is null)"
    rerun = rerun_of(sql, version(sql, is_incremental=True), KNOWN[0], None)
    assert rerun.sql == "SELECT * FROM s WHERE a > 1 AND 1 = 1"
    assert len(rerun.own_filters) == 1


def test_a_statement_that_lists_its_columns_is_rerun_in_its_schema_and_without_its_own_filter():
    sql = "INSERT INTO shop.orders (id) SELECT a FROM s WHERE a > (SELECT MAX(id) FROM shop.orders)"
    rerun = rerun_of(sql, version(sql, is_incremental=True, schema="raw"), KNOWN[0], None)
    assert rerun.sql == 'WITH ebbline_named("id") AS (SELECT a FROM "raw".s WHERE 1 = 1) SELECT * FROM ebbline_named'


@pytest.mark.parametrize(
    "sql",
    [
        "select md5(email || 'hunter22') from t",
        "select 'hunter22' as api_key",
        "select * from t where p like '%\\' and password = 'hunter22'",
        "select 1 -- the token: hunter22, don't share",
        "from dblink('host=h password=hunter22', 'select 1')",
        "from read_csv('https://me:hunter22@example.com/x')",
        "from read_csv('https://example.com/x?sig=hunter22')",
        "select pgp_sym_decrypt(cast(a as bytea), 'hunter22')",
        'select * from t where k = "sk_live_hunter22"',
        "select * from t where mail <> 'hunter22@example.com'",
        "select * from t where customer in ('a', 'hunter22')",
        "select * from t where ((api_key)::text = ANY (ARRAY['a'::text, 'hunter22'::text]))",
        "select * from t where (customer)::text <> 'hunter22'::text",
        "from dblink('host=h password=''hunter22''', 'select 1')",
        "select replace(n, '''', ''), md5(email || 'hunter22'), replace(m, '''', '') from t",
        "select a # don't change\n, md5(concat(" + "coalesce(a, ''), " * 40 + "'hunter22')) from t",
        "select cast('hunter22' as varchar) as api_key",
        '{{ hash_email("email", "hunter22") }}',
        "{% set api_token = 'hunter22' %} select 1",
        'select \'{{ env_var("API_TOKEN", "hunter22") }}\'',
    ],
)
def test_secrets_and_personal_values_are_masked(sql):
    hidden = masked(sql, {"customer"})
    assert "hunter22" not in hidden
    assert masked(hidden, {"customer"}) == hidden


def test_ordinary_sql_keeps_every_character():
    sql = """select 'it''s', '', "token_count", a.token = b.token, md5(a || '-' || b), date '2025-01-01' -- a note
    from {{ ref('tokens') }} where status in ('paid', 'sent') and run = '20250610030000'"""
    assert masked(sql) == sql


def test_a_secret_is_masked_in_the_template_and_in_what_a_macro_fills_in():
    written = "{% set k = 'hunter22' %} select md5('{{ k }}' || a), {{ stamp() }}"
    compiled = "select md5('hunter22' || a), f('swordfish')"
    both = "".join(masked_model(written, compiled, "f('{{ env_var('PII_SALT') }}')", (), "duckdb"))
    assert "hunter22" not in both
    assert "swordfish" not in both


def test_many_quotes_are_masked_in_one_pass():
    sql = "select replace(a, '''', '')" + ", nullif(c, '')" * 500
    assert masked(sql) == sql


def test_a_shorter_list_in_an_incremental_model_is_a_change():
    written = "select * from s where c in {{ var('c') }} {% if is_incremental() %} and day > current_date {% endif %}"
    old = version(written, "select * from s where c in ('DE', 'NL')", is_incremental=True)
    assert not is_same(old, old._replace(compiled="select * from s where c in ('NL')"))


@pytest.mark.parametrize("form", ["'%Y/%m/%d %H:%M:%S'", "%s", "'%Y%m%dT%H%M%S'"])
def test_the_time_of_a_run_is_known_in_other_forms(form):
    old, new = (version("select {{ at }}", f"select {AT + timedelta(days=n):{form}}", n) for n in (0, 3))
    assert is_same(old, new)


def test_a_salt_that_a_template_sets_is_masked_before_it_is_ever_compiled():
    written = "{% set k = 'tulips-1637' %}{% set town = 'Haarlem' %}\nselect '{{ town }}',\nmd5(id || '{{ k }}') from t"
    template, _ = masked_model(written, "", "", (), "duckdb")
    assert ("tulips" in template, "Haarlem" in template) == (False, True)


@pytest.mark.parametrize(("cutoff", "is_a_change"), [("2025-06-11", False), ("2025-05-01", True)])
def test_a_view_that_is_made_anew_with_each_days_date_has_not_changed(cutoff, is_a_change):
    texts = [f"create view v as select * from t where at < date '{day}'" for day in ("2025-06-10", cutoff)]
    old, new = (Statement("catalogue", "duckdb", sql, sql, AT + timedelta(n)) for n, sql in enumerate(texts))
    assert is_same(old, new) is not is_a_change
