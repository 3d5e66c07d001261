"""The sentences and cells of a diff, which the terminal and Markdown share."""

from ebbline.common import words
from ebbline.evaluation.diff.report import BothSides, ColumnChange, DiffReport, ExampleRow, Shown, TableDiff

STATUS = {"not_built": "not built", "failed": "not compared", "new": "a new model", "removed": "removed"}
COLUMN_HEADINGS = ["Column", "Change", "Base total", "Head total", "By"]
SHOWN_CELLS, SHOWN_REACH = 12, 12


def verdict(report: DiffReport) -> str:
    tables = report["tables"]
    if report["same"]:
        return "The same." if len(tables) == 1 else "No differences."
    differing = sum(diff["status"] in ("different", "new", "removed") for diff in tables)
    unknown = sum(diff["status"] in ("not_built", "failed") for diff in tables)
    if not (differing or unknown):
        return "Not known to be the same."
    sentence = f"{differing:,} of {words.count(len(tables), 'table')} {'differs' if differing == 1 else 'differ'}."
    return sentence + (f" {unknown:,} could not be compared." if unknown else "")


def headline(diff: TableDiff) -> str:
    is_edited = diff["sql_changed"] and diff["status"] not in ("new", "removed")
    return f"{_outcome(diff)}.{' Its definition has changed.' if is_edited else ''}"


def _outcome(diff: TableDiff) -> str:
    if not (rows := diff["rows"]):
        return STATUS[diff["status"]]
    if diff["status"] == "same":
        return f"the same, in {words.count(rows['base'], 'row')}"
    counts = {"changed": rows["changed"], "added": rows["added"], "removed": rows["removed"]}
    listed = [f"{count:,} {what}" for what, count in counts.items() if count]
    if not listed:
        return f"the columns differ, in {words.count(rows['base'], 'row')}"
    size = (
        words.count(rows["base"], "row")
        if rows["base"] == rows["head"]
        else f"{rows['base']:,} → {rows['head']:,} rows"
    )
    return f"{', '.join(listed)} ({size})"


def column_rows(diff: TableDiff) -> list[list[str]]:
    """Return a row for each column that differs, and then for each total that only follows the rows."""
    rows = [[each["name"], _change(each, diff), *_totals(each.get("sum"))] for each in diff["columns"]]
    named = {column["name"] for column in diff["columns"]}
    return rows + [
        [name, "with the rows", *_totals(both)] for name, both in diff["totals"].items() if name not in named
    ]


def _change(column: ColumnChange, diff: TableDiff) -> str:
    changed, rows = column["changed"], diff["rows"]
    counted = f"{words.count(changed, 'row')} ({words.percent(changed / rows['base'], 2)})" if changed and rows else ""
    if column["change"] == "retyped":
        return f"{column['type']['base']} → {column['type']['head']}{', ' * bool(counted)}{counted}"
    return counted or column["change"]


def _totals(both: BothSides | None) -> list[str]:
    if not both:
        return ["", "", ""]
    base, head = both["base"], both["head"]
    assert isinstance(base, int | float)
    assert isinstance(head, int | float)
    are_whole = isinstance(base, int) and isinstance(head, int)
    before, after = (f"{base:,}", f"{head:,}") if are_whole else words.numbers_apart(base, head)
    share = f"{'+' * (head > base)}{words.percent((head - base) / abs(base), 2)}" if base and head != base else ""
    return [before, after, share]


def facts(diff: TableDiff) -> list[tuple[str, str]]:
    periods = [each["period"] for each in diff["periods"]]
    when = ", ".join(periods) if len(periods) <= 3 else f"{len(periods):,} periods, from {periods[0]} to {periods[-1]}"
    exposures = [f'the exposure "{name}"' for name in diff["exposures"]]
    listed = [
        ("Key", ", ".join(diff["key"]) if diff["status"] == "different" else ""),
        ("Left out", ", ".join(diff["ignored"])),
        ("Where", " ".join(cause["message"] for cause in diff["causes"])),
        ("When", when),
        ("Reaches", ", ".join(filter(None, [words.listing(diff["reaches"], SHOWN_REACH), words.listing(exposures)]))),
        *(("Would fail", f"{each['check']} ({each['severity']}). {each['message']}") for each in diff["fails"] or ()),
        ("Checks", "None would newly fail." if diff["fails"] == [] and diff["status"] == "different" else ""),
        *(("Note", note) for note in diff["notes"]),
    ]
    return [(heading, text) for heading, text in listed if text]


def example_line(example: ExampleRow) -> str:
    base, head = example["base"] or {}, example["head"] or {}
    if example["change"] == "changed":
        cells = [f"{name}: {_cell(base[name])} → {_cell(head[name])}" for name in base]
    else:
        cells = [f"{name}={_cell(value)}" for name, value in (base or head).items()]
    key = " ".join(f"{name}={_cell(value)}" for name, value in example["key"].items())
    sign = {"changed": "~", "added": "+", "removed": "-"}[example["change"]]
    parts = [sign, f"{key}:" if key and cells else key, words.listing(cells, SHOWN_CELLS)]
    return " ".join(filter(None, parts)).replace("\n", " ")


def _cell(value: Shown) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return repr(value) if isinstance(value, str) else str(value)
