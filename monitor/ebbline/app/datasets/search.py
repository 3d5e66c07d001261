"""Finds datasets, checks and owners by any words of their names."""

from collections.abc import Sequence
from typing import NamedTuple

from ebbline.config.model import Config

MOST_TERMS = 10


class SearchResults(NamedTuple):
    datasets: list[str]
    checks: list[tuple[str, str]]
    owners: list[str]


def terms_of(text: str) -> list[str]:
    return text.split()[:MOST_TERMS]


def matches(terms: Sequence[str], text: str) -> bool:
    folded = text.casefold()
    return all(term.casefold() in folded for term in terms)


def checks_named(config: Config, name: str, terms: Sequence[str]) -> list[str]:
    owner, checks = config.owner_of(name), config.datasets[name].checks
    return [key for key, check in checks.items() if matches(terms, f"{name}.{key} {check.owner or owner}")]


def is_named(config: Config, name: str, terms: Sequence[str]) -> bool:
    return matches(terms, f"{name} {config.datasets[name].table or ''} {config.owner_of(name)}")


def search(config: Config, terms: Sequence[str]) -> SearchResults:
    """Return what matches every term. A check is not listed for its dataset's name alone."""
    if not terms:
        return SearchResults([], [], [])
    datasets = [name for name in config.datasets if is_named(config, name, terms)]
    listed = set(datasets)
    checks = [
        (name, key)
        for name in config.datasets
        for key in checks_named(config, name, terms)
        if name not in listed or matches(terms, key)
    ]
    return SearchResults(datasets, checks, [name for name in config.owners if matches(terms, name)])
