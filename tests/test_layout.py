"""What the contributors' pages claim of the repository is true."""

import ast
import re
import tomllib
from collections import defaultdict

import pytest

from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.evaluation.scanning import scan
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession
from tests.support.world import ROOT

SOURCE_ROOTS = ("monitor", "baselines", "router")
APPLICATION = ROOT / "monitor/ebbline"
CAMEL_CASE = re.compile(r"_?[A-Z]\w*[a-z]\w*")


def type_names(module):
    """Yield the names of a module's classes, and of the CamelCase aliases at its top level."""
    for node in module.body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = (part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name))
            yield from filter(CAMEL_CASE.fullmatch, names)


def test_no_type_name_is_defined_twice():
    files = defaultdict(list)
    for root in SOURCE_ROOTS:
        for path in sorted((ROOT / root).rglob("*.py")):
            for name in type_names(ast.parse(path.read_bytes())):
                files[name].append(str(path.relative_to(ROOT)))
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


def test_the_cores_import_only_libraries_that_compute():
    pure = "calendar collections concurrent dataclasses datetime decimal enum functools graphlib hashlib holidays"
    pure += " itertools json math numpy operator scipy statistics typing typing_extensions zlib zoneinfo"
    for root in ("baselines", "router"):
        source = "".join(path.read_text() for path in (ROOT / root).rglob("*.py"))
        imported = set(re.findall(r"^\s*(?:import (\w+)|from (\w+)\S* import )", source, re.MULTILINE))
        assert {"".join(names) for names in imported} - set(pure.split()) == {f"ebbline_{root}"}


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_every_path_and_class_that_a_page_names_exists(page):
    text = (ROOT / "docs" / page).read_text()
    paths = re.findall(r"`(\w+/[\w./]*)`", text)
    assert len(paths) > 20
    assert [path for path in paths if not (APPLICATION / path).exists() and not (ROOT / path).exists()] == []
    for name, path in re.findall(r"`(\w+)` in\s`(\S+\.py)`", text):
        source = APPLICATION / path if (APPLICATION / path).exists() else ROOT / path
        assert re.search(rf"^(class |def )?{name}\b", source.read_text(), re.MULTILINE), (name, path)


def test_the_picture_has_the_enforced_groups_and_the_tests_mirror_them():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (layers,) = (contract["layers"] for contract in contracts if contract.get("containers") == ["ebbline"])
    assert re.findall(r"^  (\w+(?: \| \w+)?)  ", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE) == layers
    folders = {path.parent.name for path in (ROOT / "tests").glob("*/__init__.py")}
    assert folders == {*" | ".join(layers).split(" | "), "baselines", "router", "support"}


def test_the_example_of_a_new_type_of_check_works(world):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/contributing.md").read_text(), re.DOTALL)
    exec(code, example := {"__name__": "example"})
    check = example["NotZero"](type="not_zero", column="amount", reason="A free order is a fault.")
    world.write("t.parquet", amount=[0, 5, 7, 0])
    world.configure({"t": {"file": "t.parquet", "checks": {"rows": {"type": "volume"}}}})
    dataset, span = world.context.config.datasets["t"], Span(1, 1, whole=True)
    measured = MeasuredCheck("zeros", check, "", span=span, recent=span)
    with SourceSession(world.context.config) as session:
        scan(Evaluation("t", dataset, world.now, 1, ()), session, [measured])
    reading = measured.readings[1, ""]
    assert (reading.numerator, reading.denominator, check.conclude(reading).state) == (2, 4, "fail")
