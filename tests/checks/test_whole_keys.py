"""DuckDB counts whole keys in a bitmap where it can. The answers are those of a sort."""

import pytest

from ebbline.store import tables as t
from tests.support.world import noon


@pytest.mark.parametrize(
    ("ids", "keys", "repeats", "is_sorted"),
    [
        ([3, 1, 2, None, None], {}, 0, False),
        ([-2, -1, 0, 1, 1], {}, 1, True),
        ([1, 2, 3, 4, 2**62], {}, 0, True),  # too far apart for a bitmap
        ([-(2**63), 2**63 - 1, 0, 0, 0], {}, 2, True),
        ([1, 2, 1, 2, 3], {"by": "shop"}, 0, False),
        ([1, 1, 2, 3, 4], {"by": "shop"}, 1, True),
        ([1, 1, 2, 3, 4], {"where": "shop = 'b'"}, 0, False),
    ],
)
def test_repeats_are_counted_exactly_and_only_searched_for_where_there_may_be_any(world, ids, keys, repeats, is_sorted):
    world.write("t.parquet", at=[noon()] * 5, id=ids, shop=list("aabbb"))
    key = {"type": "unique", "columns": ["id"], **keys}
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"key": key}}})
    assert sum(result.numerator for result in world.run()) == repeats
    with world.context.store.read() as db:
        assert any("QUALIFY" in scan.query for scan in t.scans.find(db)) == is_sorted
