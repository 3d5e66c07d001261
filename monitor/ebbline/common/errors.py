"""Errors whose message is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches

from ebbline.common.reasons import ReasonCode


class EbblineError(Exception):
    """The config, an input or a request cannot be used. The message says where and why."""


class NotFound(EbblineError):
    pass


class StoreUnavailable(EbblineError):
    pass


class Unmeasurable(EbblineError):
    """There is no evidence for a check. It becomes `unknown`, with this code as its reason."""

    def __init__(self, code: ReasonCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class SourceDown(Unmeasurable):
    def __init__(self, source: str, cause: str) -> None:
        super().__init__("source_unreachable", f"The source {source} cannot be reached: {cause}.")
        self.source = source


def suggest(word: str, known: Iterable[str]) -> str:
    """Finish an error message with the nearest valid name, or with the valid names."""
    names = list(known)
    if nearest := get_close_matches(word, names, n=1, cutoff=0.55):
        return f"Did you mean {nearest[0]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}"


def install_hint(extra: str) -> str:
    return f"Install Ebbline with the extra `{extra}`, as in `pip install '.[{extra}]'`"
