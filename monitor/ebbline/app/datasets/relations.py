"""States a dataset's learned relations in words, for its page."""

from typing import NamedTuple

from ebbline.common import words
from ebbline.common.settings.values import listed
from ebbline.config.discovered import Keys
from ebbline.config.model import Config


class StatedRelation(NamedTuple):
    check: str
    statement: str
    evidence: str
    retired_in: str | None  # a period


def stated_relations(config: Config, name: str) -> list[StatedRelation]:
    """Return the relations in force as the config has them, and then those that were retired."""
    dataset = config.datasets[name]
    checks = {key: dataset.checks[key].definition for key in config.relations_of(name) if key in dataset.checks}
    stated = [StatedRelation(key, _statement(keys), keys["reason"], None) for key, keys in checks.items()]
    for each in config.discovered.relations:
        if each.dataset == name and each.retired_from:
            period = dataset.period.label(dataset.period_at(each.retired_from))
            stated.append(
                StatedRelation(each.check, _statement(each.definition), str(each.definition["reason"]), period)
            )
    return stated


def _statement(keys: Keys) -> str:
    columns = words.listing(f"`{column}`" for column in listed(keys.get("columns", [])))
    match keys["type"]:
        case "valid":
            return f"`{keys['column']} = {keys['equals']}`" if "equals" in keys else f"`{keys.get('sql')}`"
        case "unique":
            return f"`{keys['of']}` follows from {columns}" if "of" in keys else f"One row for each {columns}"
        case "volume":
            return f"{keys.get('expected')} rows in each period"
        case "references":
            return f"Each `{keys['column']}` is in {keys['against']}"
    ours = _total(keys.get("sum"), keys.get("where"))
    theirs = _total(keys.get("against_sum", keys.get("sum")), keys.get("against_where"), f" in {keys['against']}")
    ratio = f"{keys['ratio']} times " if "ratio" in keys else ""
    return f"The {ours} is {ratio}the {theirs}"


def _total(amount: object, where: object, table: str = "") -> str:
    total = "row count" if amount in (None, "1") else f"sum of `{amount}`"
    return total + table + (f" where `{where}`" if where else "")
