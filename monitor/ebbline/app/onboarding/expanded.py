"""Shows a dataset as if it were written out, with the origin of each part."""

import json
from collections.abc import Iterator

from ebbline.app.onboarding.writing import as_yaml
from ebbline.common.projections import Json
from ebbline.common.secrets import scrub
from ebbline.config.document import KeyPath, dotted
from ebbline.config.model import Config
from ebbline.config.templates import STANDARD


def _origin(config: Config, name: str, path: KeyPath) -> str:
    origin = config.expansion.drafts[name].stack.origins[path].origin
    inference = config.discovered.inferences.get(name)
    if origin != STANDARD or not inference or inference.problem:
        return origin
    reason = inference.reasons.get(str(path[0])) if len(path) == 1 else None
    return f"{STANDARD}: {reason}" if reason else STANDARD


def expanded_lines(config: Config, name: str) -> Iterator[str]:
    draft = config.expansion.drafts[name]
    inference = config.discovered.inferences.get(name)
    stack = draft.stack
    if draft.obstacle:
        yield f"# {' '.join(str(draft.obstacle).split())}"
    elif inference and draft.standard_inputs:
        basis = inference.reasons.get("rows", "with no rows")
        yield f"# The standard template was decided on {inference.decided_at:%Y-%m-%d}, {basis}."
        if not stack.keys.get("time"):
            yield f"# No time: {inference.reasons['time']}."
    yield "datasets:"
    yield f"  {as_yaml(name)}:"
    for key, value in stack.keys.items():
        yield scrub(f"    {key}: {as_yaml(value)}   # {_origin(config, name, (key,))}")
    checks = config.datasets[name].measured_checks
    yield "    checks:" if checks else "    checks: {}"
    for check in checks:
        origin = _origin(config, name, ("checks", check))
        yield f"      {as_yaml(check)}:   # {origin}"
        for key, value in stack.checks[check].items():
            key_origin = _origin(config, name, ("checks", check, key))
            yield scrub(f"        {key}: {as_yaml(value)}" + (f"   # {key_origin}" if key_origin != origin else ""))
    if reported := [check for check in config.datasets[name].checks if check not in checks]:
        yield f"      # `ebbline dbt` adds: {', '.join(reported)}"


def expanded_json(config: Config, name: str) -> Json:
    stack = config.expansion.drafts[name].stack
    origins = {dotted(path): _origin(config, name, path) for path in stack.origins}
    return {"dataset": name, "config": json.loads(scrub(json.dumps(stack.dataset(), default=str))), "origins": origins}
