"""Shows a dataset as if it were written out, with the origin of each part."""

import json
from collections.abc import Iterator

from ebbline.app.onboarding.writing import as_yaml
from ebbline.common.secrets import scrub
from ebbline.common.views import Json
from ebbline.config.document import KeyPath
from ebbline.config.model import Config
from ebbline.config.selection import STANDARD


def _origin(config: Config, name: str, place: KeyPath) -> str:
    origin, inference = (
        config.expansion.drafts[name].stack.origins[place].origin,
        config.expansion.findings.inferences.get(name),
    )
    if origin != STANDARD or not inference or inference.problem:
        return origin
    reason = inference.reasons.get(str(place[0])) if len(place) == 1 else None
    return f"{STANDARD}: {reason}" if reason else STANDARD


def expanded_lines(config: Config, name: str) -> Iterator[str]:
    draft, inference = config.expansion.drafts[name], config.expansion.findings.inferences.get(name)
    stack = draft.stack
    if draft.obstacle:
        yield f"# {' '.join(str(draft.obstacle).split())}"
    elif inference and draft.given:
        basis = inference.reasons.get("rows", "with no rows")
        yield f"# The standard template was decided on {inference.decided_at:%Y-%m-%d}, {basis}."
        yield from [f"# No time: {inference.reasons['time']}."] if not stack.keys.get("time") else []
    yield "datasets:"
    yield f"  {as_yaml(name)}:"
    for key, value in stack.keys.items():
        yield scrub(f"    {key}: {as_yaml(value)}   # {_origin(config, name, (key,))}")
    checks = config.datasets[name].measured_checks
    yield "    checks:" if checks else "    checks: {}"
    for check in checks:
        yield f"      {as_yaml(check)}:   # {(origin := _origin(config, name, ('checks', check)))}"
        for key, value in stack.checks[check].items():
            own = _origin(config, name, ("checks", check, key))
            yield scrub(f"        {key}: {as_yaml(value)}" + (f"   # {own}" if own != origin else ""))
    if reported := [check for check in config.datasets[name].checks if check not in checks]:
        yield f"      # `ebbline dbt` adds: {', '.join(reported)}"


def expanded_json(config: Config, name: str) -> Json:
    stack = config.expansion.drafts[name].stack
    origins = {".".join(map(str, place)): _origin(config, name, place) for place in stack.origins}
    return {"dataset": name, "config": json.loads(scrub(json.dumps(stack.dataset(), default=str))), "origins": origins}
