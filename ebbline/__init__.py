"""Ebbline's public Python API. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.api import Monitor
    from monitor.backtest.api import backtest
    from monitor.errors import EbblineError
    from monitor.evaluation.results import Result
    from monitor.gates.deciding import Decision
    from monitor.gates.publications import Publication

__all__ = ["Decision", "EbblineError", "Monitor", "Publication", "Result", "backtest"]
_HOMES = {
    "Decision": "monitor.gates.deciding",
    "EbblineError": "monitor.errors",
    "Monitor": "monitor.api",
    "Publication": "monitor.gates.publications",
    "Result": "monitor.evaluation.results",
    "backtest": "monitor.backtest.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ebbline' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
