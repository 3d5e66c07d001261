"""What is promised for good: nothing here may disappear."""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import typer

import ebbline
from ebbline.app.cli.main import build_app
from ebbline.app.web import endpoints
from ebbline.app.web.app import PAGES as PAGE_MODULES
from ebbline.app.web.app import create_app
from ebbline.channels.webhook import body_of
from ebbline.common.readings import Cause
from ebbline.config import loader
from ebbline.config.schema import json_schema
from ebbline.service.health import gauges
from ebbline_router.message import Item, Message
from tests.support.golden import is_writing
from tests.support.web import serving
from tests.support.world import ROOT, cli, day, noon, pushed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OPEN_ENDED = {
    "results",
    "folded",
    "facts",
    "details",
    "queries",
    "rules",
    "policy",
    "definition",
    "by",
    "config",
    "origins",
}
PRINTING = (
    "why orders", "trust feed", "lineage feed",
    "status", "validate", "incidents", "explain 1", "explain gate-1", "published orders", "quarantine list",
    "report noise", "report budget", "report coverage", "report slo", "report cost", "expand orders",
    "preview edited.yml", "backtest series.csv",
    "push series.csv", "silence feed --for 1h --reason Migration", "ack 1", "verdict 1 real", "run",
)  # fmt: skip


def commands(command, name="ebbline"):
    yield name
    for parameter in command.params:
        flags = [flag for flag in parameter.opts if flag.startswith("-")] or [
            parameter.metavar or parameter.name.upper()
        ]
        choices = str(parameter.type_descriptor.annotation).partition("Literal")[2]
        yield from (f"{name} {flag}" for flag in flags)
        yield from (f"{name} {flags[0]}={choice}" for choice in re.findall(r"'([\w-]+)'", choices))
    for word, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{name} {word}")


@cache
def command_line():
    return set(commands(typer.main.get_command(build_app())))


def config_keys(node, path):
    node = json_schema()["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    if tag := node.get("properties", {}).get("type", {}).get("const"):
        path = f"{path.removeprefix('config.datasets.*.')}[{tag}]"
    yield from (f"{path}={value}" for value in node.get("enum", ()))
    for key, child in node.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from config_keys(child, f"{path}.{key}")
    for child in (*node.get("anyOf", ()), *node.get("oneOf", ())):
        yield from config_keys(child, path)
    for child in (node.get("additionalProperties"), node.get("items")):
        yield from config_keys(child, f"{path}.*") if isinstance(child, dict) else ()


def python_names():
    for name in ebbline.__all__:
        found = getattr(ebbline, name)
        yield f"python {name}"
        members = {key: member for key, member in vars(found).items() if not key.startswith("_")}
        if dataclasses.is_dataclass(found):
            yield from (f"python {name}.{key}" for key in (*members, *found.__annotations__))
        elif name != "EbblineError":
            for key, member in ({"": found} | members).items():
                for place, parameter in enumerate(inspect.signature(member).parameters.values()):
                    position = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: "
                    yield f"python {name}{key and '.'}{key}({position}{parameter.name})"


def http():
    described = create_app(lambda: None).openapi()
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}"
            yield from (f"{method.upper()} {path} {parameter['name']}" for parameter in operation.get("parameters", ()))
    for name in ("NewVerdict", "NewSilence", "NewMiss", "PushedValue"):
        yield from (f"body {name}.{key}" for key in described["components"]["schemas"][name]["properties"])
    yield from (f"page {route.path}" for module in (*PAGE_MODULES, endpoints) for route in module.router.routes)
    data = json.loads(body_of(Message("", "incident", "opened", "", "", "")))["data"]
    yield from (f"webhook {key}" for key in (*data, *(f"incidents.{key}" for key in Item.__annotations__)))


def field_names(value, path=""):
    """Results and incidents are listed once, under their own names. Some objects have the user's names as keys."""
    if isinstance(value, list):
        yield from (name for item in value for name in field_names(item, path))
    elif isinstance(value, dict):
        for key, child in value.items():
            yield f"{path}{key}"
            if key not in OPEN_ENDED and not (key == "checks" and isinstance(child, dict)):
                yield from field_names(child, f"{path}{key}.")


def printed(world):
    finance = {"on_failure": "quarantine", "quarantine": {"max_rows": "50%", "value": "amount"}}
    finance["objective"] = {"target": "99%", "within": "1h"}
    check = {"type": "valid", "column": "amount", "min": 0, "severity": "critical"}
    orders = {"file": "orders.parquet", "time": "at", "consumers": {"default": finance}, "checks": {"amount": check}}
    world.configure({"orders": orders, "feed": pushed()})
    world.gate("s1", file=world.write("orders.parquet", at=[noon()] * 3, amount=[1, 2, -1]))
    for value in (0, 100, 0):
        world.next_day(feed=value)
    for incident in world.incidents():
        world.verdict(incident.id, "false-alarm")
    cli("missed", "orders", "--note", "Doubled refunds")
    Path("series.csv").write_text("timestamp,value\n" + "".join(f"{day(n)},{100 * (n < 29)}\n" for n in range(30)))
    Path("edited.yml").write_text(Path("ebbline.yml").read_text().replace('"min": 50', '"min": 5'))
    for command in PRINTING:
        yield from (f"json {command}: {name}" for name in field_names(cli(*command.split(), "--json").json))
    yield from (f"cause {name}" for name in Cause.__annotations__)
    with serving(world) as client:
        for path in ("datasets", "history?dataset=feed&check=rows", "decisions"):
            yield from (f"json /{path}: {name}" for name in field_names(client.get(f"/api/v1/{path}").json()))
    with world.store.read() as db:
        yield from (f"metric {gauge.name}{{{gauge.label}}}" for gauge in gauges(db, world.context))
    same = {"type": "duplicates", "key": "id", "match": {"who": "name", "tel": "phone"}}
    world.configure({"people": {"file": "people.parquet", "checks": {"same": same}}})
    world.write("people.parquet", id=[1, 2], who=["Ada Quill"] * 2, tel=["2127654321"] * 2)
    Path("labels.csv").write_text("id_l,id_r,match\n1,2,yes\n")
    figures = cli("entities", "people.same", "--labels", "labels.csv", "--json").json
    yield from (f"json entities: {name}" for name in field_names(figures))


def test_the_public_surface_only_grows_and_only_on_purpose(world):
    found = {
        *command_line(),
        *config_keys(json_schema(), "config"),
        *python_names(),
        *http(),
        *printed(world),
    }
    surface = Path(__file__).with_name("surface.txt")
    promised = set(surface.read_text().splitlines())
    if is_writing():  # It only ever adds.
        promised |= found
        surface.write_text("\n".join(sorted(promised)) + "\n")
    assert not (lost := sorted(promised - found)), f"this was promised, and programs depend on it: {lost}"
    assert not found - promised, "add to surface.txt, to promise it for good:\n" + "\n".join(sorted(found - promised))


def test_the_published_json_schema_is_current():
    published = ROOT / "config" / "ebbline.schema.json"
    if is_writing():
        published.write_text(json.dumps(json_schema(), indent=2) + "\n")
    assert json.loads(published.read_text()) == json_schema()


def test_importing_the_package_imports_nothing_heavy():
    script = "import ebbline, sys; print(sorted({'numpy', 'polars', 'sqlalchemy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_configs_load_their_commands_exist_and_their_links_lead_somewhere(page, monkeypatch):
    text = page.read_text()
    for variable in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(variable, f"https://{variable.lower()}.invalid")
    for example in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        config = loader.parse({page.name: example}, Path.cwd())
        assert config.datasets or config.discover
    for command, rest in re.findall(
        r"(?:^|[`(])(ebbline (?:(?:db|channel|quarantine) )?[a-z]+)([^`\n#|]*)", text, re.MULTILINE
    ):
        assert {command, *(f"{command} {flag}" for flag in re.findall(r"--[a-z-]+", rest))} <= command_line()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_a_run_imports_only_the_types_that_its_config_uses(world):
    world.write_counts("t.parquet", [5])
    world.configure({"t": {"file": "t.parquet", "checks": {"rows": {"type": "volume", "min": 1}}}})
    script = "import sys; from ebbline.app.cli.main import invoke; invoke(['run']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "1 pass" in printed
    unused = {"ebbline.checks.types.watch", "ebbline.channels.slack", "sqlalchemy.dialects.postgresql", "numpy"}
    assert not unused & set(printed.split())
