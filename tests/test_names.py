"""One meaning to a name."""

import ast
import re
from collections import defaultdict

from tests.support.world import ROOT

SOURCE_ROOTS = ("monitor", "baselines", "router")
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
