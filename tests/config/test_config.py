from pathlib import Path

import pytest

from ebbline.common.errors import EbblineError
from ebbline.config import loader

GOOD = """\
owners:
  team: {}
datasets:
  orders:
    file: orders.csv
    owner: team
    holidays: NO
    checks:
      rows:
        type: volume
        min_effect: 30%
        reason: A short load understates revenue.
"""


def load(text):
    Path("ebbline.yml").write_bytes(text.encode())
    return loader.load()


def test_the_yaml_is_1_2_however_it_was_saved():
    assert load("\ufeff" + GOOD.replace("\n", "\r\n")).datasets["orders"].holidays == "NO"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "min_effect",
            "min_efect",
            "ebbline.yml:11: datasets.orders.checks.rows.min_efect: "
            "unknown key 'min_efect'. Did you mean 'min_effect'?",
        ),
        ("type: volume", "type: volumn", "ebbline.yml:10: .*Did you mean 'volume'"),
        ("30%", "lots", "ebbline.yml:11: .*'lots' is not a number"),
        ("        reason: A short load understates revenue.\n", "", "ebbline.yml:9: .*'reason' is required"),
        ("    owner: team\n", "", "ebbline.yml:8: .*needs an `owner`"),
        ("owner: team", "owner: teem", "ebbline.yml:6: .*Did you mean 'team'"),
        ("holidays: NO", "file: other.csv", "ebbline.yml:7: the key 'file' is repeated; it is first on line 5"),
        ("holidays: NO", "timezone: Europe/Berln", "ebbline.yml:7: .*Did you mean 'Europe/Berlin'"),
        ("holidays: NO", "due_after: 3", "ebbline.yml:7: .*write it with a unit"),
        ("orders.csv", "${NOT_SET_ANYWHERE}", "ebbline.yml:5: the environment variable NOT_SET_ANYWHERE is not set"),
        ("    holidays", "\tholidays", "ebbline.yml:7: not valid YAML"),
        ("NO", "[" * 50 + "]" * 50, "nested more than 32 deep"),
        ("min_effect: 30%", "severity: {finance: critical}", "ebbline.yml:11: .*no consumer named 'finance'"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(old, new, message):
    with pytest.raises(EbblineError, match=message):
        load(GOOD.replace(old, new))


def test_aliases_that_multiply_are_refused():
    with pytest.raises(EbblineError, match="once aliases are expanded"):
        load("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(12)))


def test_a_folder_of_files_is_one_config():
    Path("conf").mkdir()
    owners, _, datasets = GOOD.partition("datasets:")
    Path("conf/a.yml").write_text(owners)
    Path("conf/b.yaml").write_text(f"datasets:{datasets}")
    assert loader.load("conf").home == Path("conf").resolve()
    Path("conf/c.yml").write_text(f"datasets:{datasets}")
    with pytest.raises(EbblineError, match=r"c\.yml:2: datasets\.orders is already set at conf/b\.yaml:2"):
        loader.load("conf")


@pytest.mark.parametrize(
    ("line", "cause"), [("\ta: 1", "tab"), ("    a:\u00a0b\n    c: 2", "no-break space"), ("```", "```")]
)
def test_a_character_that_came_with_pasted_text_is_named(line, cause):
    with pytest.raises(EbblineError, match=f"c.yml:3: not valid YAML: .*{cause}"):
        loader.parse({"c.yml": f"datasets:\n  z:\n{line}\n"}, Path.cwd())
