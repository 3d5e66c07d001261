"""Writes a diff as the comment of a pull request."""

import re

from ebbline.app.diffs import wording
from ebbline.evaluation.diff.report import DiffReport, TableDiff
from ebbline_router.message import clip

MOST_CHARACTERS = 65_000  # GitHub takes 65,536.
LONGEST_TEXT = 600
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&!$]")


def as_markdown(report: DiffReport) -> str:
    """Give each table fewer lines until the whole fits, and last leave tables out."""
    tables = sorted(report["tables"], key=lambda diff: diff["status"] == "same")
    opening = [f"### Data diff: {_text(wording.verdict(report))}", *map(_text, report["notes"])]
    for most in (10_000, 40, 10, 3, 0):
        sections = [_section(diff, most) for diff in tables]
        if len(text := "\n\n".join([*opening, *sections])) <= MOST_CHARACTERS:
            return text
    while len(text) > MOST_CHARACTERS:
        sections = sections[: len(sections) * 9 // 10]
        text = "\n\n".join(
            [*opening, *sections, f"And {len(tables) - len(sections):,} more tables. `--json` has them all."]
        )
    return text


def _section(diff: TableDiff, most: int) -> str:
    blocks = [f"**{_text(diff['dataset'])}**: {_text(wording.headline(diff))}"]
    rows, facts, examples = wording.column_rows(diff), wording.facts(diff), diff.get("examples", [])
    if rows[:most]:
        lines = [
            wording.COLUMN_HEADINGS,
            [":--", ":--", "--:", "--:", "--:"],
            *(list(map(_text, row)) for row in rows[:most]),
        ]
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    if facts[:most]:
        blocks.append("\n".join(f"- **{heading}:** {_text(text)}" for heading, text in facts[:most]))
    if examples[:most]:  # Indented code has no fence that a value could close.
        blocks += [
            "Examples:",
            "\n".join(f"    {clip(wording.example_line(each), LONGEST_TEXT)}" for each in examples[:most]),
        ]
    if left := sum(max(len(listed) - most, 0) for listed in (rows, facts, examples)) if most else 0:
        blocks.append(f"And {left:,} more lines. `--json` has them all.")
    return "\n\n".join(blocks)


def _text(text: str) -> str:
    """Keep users' text as text: no markup, no link, and no mention of a person or an issue."""
    plain = clip(" ".join(text.replace("`", "").split()), LONGEST_TEXT)
    return re.sub(r"[@#]|:(?=//)|(?<=www)\.", "\\g<0>\u200b", _SPECIAL.sub(r"\\\g<0>", plain))
