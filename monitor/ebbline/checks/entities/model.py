"""What training leaves: probabilities, and no value of any record."""

from typing import TypedDict


class Odds(TypedDict):
    """For each level of a field, and last for disagreement, how often it is seen."""

    m: list[float]  # among matches
    u: list[float]  # among all other pairs


class MatchModel(TypedDict):
    records: int  # that it was trained on
    matches_a_record: float  # in place of the odds that two records match, which fall as a table grows
    odds: dict[str, Odds]  # by column
