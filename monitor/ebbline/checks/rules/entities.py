"""Words what a `duplicates` reading holds."""

from ebbline.checks.entities.details import Collapse, Example
from ebbline.common import words


def describe_collapse(collapse: Collapse) -> str:
    return f"The number of entities in the table has collapsed from {collapse['before']:,} to {collapse['now']:,}."


def describe_example(example: Example) -> str:
    record, earlier = (
        ", ".join(f"{name}={words.shortened(value)}" for name, value in key.items())
        for key in (example["record"], example["repeats"])
    )
    return f"{record} repeats {earlier} (alike in {', '.join(example['agreed'])})"
