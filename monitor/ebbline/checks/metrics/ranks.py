"""Follows a mix without naming its values."""

from collections.abc import Mapping
from typing import TypeVar

N = TypeVar("N", int, float)
OTHERS, RANK = "(all others)", "value no. "
UNNAMED = ("null", OTHERS)


def by_rank(amounts: Mapping[str, N]) -> dict[str, N]:
    """Rename each value after its place among the commonest."""
    named = sorted((amount for name, amount in amounts.items() if name not in UNNAMED), reverse=True)
    ranked = {f"{RANK}{place}": amount for place, amount in enumerate(named, 1)}
    return ranked | {name: amounts[name] for name in UNNAMED if name in amounts}
