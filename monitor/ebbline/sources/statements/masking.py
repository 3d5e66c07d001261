"""Masks the secrets and personal values in a statement. It reads text, since a template cannot be parsed."""

import re
from collections.abc import Collection

from ebbline.common.personal import is_redacted, personal_values_in
from ebbline.common.secrets import scrub
from ebbline.common.words import digest

MASK = re.compile(r"\*\*\*(?:[0-9a-f]{3})?")
CONTEXT = 400  # characters around a text, in which a name may say what it is
LEAST_SALT = 6  # characters; shorter texts in a hash are separators
QUOTE_TEXTS_TWICE = ("mysql", "bigquery", "spark", "databricks")  # In other dialects, double quotes make a name.

_SECRET = (
    r"passw(?:or)?d|passphrase|pwd|(?<![a-z])pw(?![a-z])|secret|token|credential|authorization|salt|pepper"
    r"|(?:api|access|private|account|signing|encryption|license|auth|hash|ssh|aes)[_-]?key"
)
_SECRET_NAME = re.compile(rf"(?i){_SECRET}")
_OF_A_SECRET = re.compile(r"(?i)_(?:status|state|type|kind|count|at|date|method|scope|source)$")  # and none itself
_PARTS = re.compile(
    r"""(?P<comment>--[^\n]*|\#\ [^\n]*|/\*.*?\*/|\{\#.*?\#\})
    |(?P<single>'(?:[^'\\]|\\(?='[\s),])|\\.|'')*+')  # In standard SQL a backslash escapes nothing.
    |(?P<double>"(?:[^"\\]|\\.)*+")
    |(?P<dollars>(?P<tag>\$\w*\$).*?(?P=tag))
    |(?P<call>(?<!\w)\w++\s*+\(|\()|(?P<end>\))""",
    re.VERBOSE | re.DOTALL,
)
# What may stand between a name and its text: casts, brackets, and the earlier texts of a list.
_BETWEEN = re.compile(
    r"(?i)::\s*\w+(?: varying)?|\bas \w+(?:\([\d, ]*\))?\s*\)"
    r"|'[^']*'(?:::[\w ]+)?\s*,|\b(?:any|all|array|cast)\b|[][()\"`]"
)
_NAME_BEFORE = re.compile(r"(?i)(?<![\w-])([\w-]++)'?\s*+(?:[=:!<>~]++|(?:not\s++)?(?:i?like|in)\b)?\s*+[ebr]?$")
_WORD = re.compile(r"[\w-]+")
_NAME_AFTER = re.compile(r"(?i)\s*(?:as\s+)?(\w+)")
_OPTION_BEFORE = re.compile(r"""(?i)['"](\w+)['"]\s*,\s*(?:default\s*=\s*)?$|(identified)\s+by\s*$""")
_KEYED_FUNCTION = re.compile(r"(?i)crypt|hmac|md5|sha\d|digest|hash|fingerprint")
_PAIR = re.compile(
    rf"(?i)((?:(?:{_SECRET})[\w-]{{0,20}}|\bpass|\bsig(?:nature)?|(?<=[?&;])key)['\"]?\s*(?:[=:]|\bis\b)\s*"
    r"(?:(?:bearer|basic)\s+)?['\"]{0,2}|\bbearer\s+)([^\s&;,'\"]+)"
)
_PREFIXED_KEY = re.compile(
    r"-----BEGIN [A-Z ]*KEY-----.*?(?:-----END [A-Z ]*KEY-----|$)"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\b(?:[sprw]k[_-](?:live|test|proj)|gh[pousr]|xox[a-z]|whsec|glpat)[_-][\w-]{6,}"
    r"|\beyJ[\w-]+\.[\w.-]+|(?<=hooks\.slack\.com/)[\w/]+",
    re.DOTALL,
)
_RANDOM_TEXT = re.compile(r"(?<![A-Za-z0-9+])(?=[A-Za-z+]*+\d)(?=[0-9+]*+[A-Za-z])[A-Za-z0-9+]{24,}=*")
# A time or an id that each run fills in may look like a phone's number.
_OF_A_RUN = re.compile(
    r"20\d\d[-/]?[01]\d[-/]?[0-3]\d[\dTZ_ :.+-]*|1\d{9}(\d{3})?|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_DEFAULT_VALUE = re.compile(rf"""(?i)(\(\s*"\w*(?:{_SECRET})\w*"\s*,\s*(?:default\s*=\s*)?")([^"]+)""")  # of a variable
_SET = re.compile(r"""\{%-?\s*set\s+(\w+)\s*=\s*(['"])(.*?)\2""")
_FILLED_IN = re.compile(r"'\{\{\s*(\w+)\s*\}\}'")
_VARIABLE = re.compile(r"""var\(\s*['"](\w+)['"]""")


def masked(sql: str, redacted: Collection[str] = (), dialect: str = "") -> str:
    return _Masker(redacted, dialect).mask(sql)


def masked_model(written: str, compiled: str, macros: str, redacted: Collection[str], dialect: str) -> tuple[str, str]:
    """Mask a template and what it compiles to. A text that is a secret in one is masked in the other too."""
    source = written + macros
    has_secret_variable = any(
        _is_secret_name(name) or name.lower().endswith("key") for name in _VARIABLE.findall(source)
    )
    masker = _Masker(redacted, dialect, source if has_secret_variable else None)
    masker.secrets |= _keys_set_in(written)
    compiled = masker.mask(compiled)
    masker.source = None
    return masker.mask(written), compiled


def _keys_set_in(template: str) -> set[str]:
    """Return the texts that a template gives a name to, and then uses in a call that hashes or encrypts."""
    keyed_lines = "\n".join(line for line in template.splitlines() if _KEYED_FUNCTION.search(line))
    used = set(_FILLED_IN.findall(keyed_lines))
    return {text for name, _, text in _SET.findall(template) if name in used and len(text) >= LEAST_SALT}


class _Masker:
    def __init__(self, redacted: Collection[str], dialect: str, source: str | None = None) -> None:
        self.redacted, self.dialect = redacted, dialect
        self.source = source  # With this, any text that it lacks was filled in, perhaps with a secret.
        self.secrets: set[str] = set()
        self.has_telling_names = False  # Most statements have none, which spares a search around each text.
        self.calls: list[bool] = []  # for each open bracket, whether it lies in a call that hashes or encrypts

    def mask(self, sql: str) -> str:
        self.calls, names = [], set(_WORD.findall(sql))
        self.has_telling_names = any(self._is_telling(name) or name.lower() == "identified" for name in names)
        return scrub(_PARTS.sub(self._mask_part, sql))

    def _mask_part(self, part: re.Match[str]) -> str:
        if part["call"]:
            self.calls.append(any(self.calls[-1:]) or bool(_KEYED_FUNCTION.search(part["call"])))
        elif part["end"]:
            self.calls = self.calls[:-1]
        elif part["comment"]:
            return masked_text(part["comment"])
        else:
            quote = part["tag"] or part[0][0]
            return f"{quote}{self._mask_quoted(part, part[0][len(quote) : -len(quote)])}{quote}"
        return part[0]

    def _mask_quoted(self, part: re.Match[str], text: str) -> str:
        if not text or MASK.fullmatch(text) or "{{" in text:
            return masked_text(_DEFAULT_VALUE.sub(_mask_value, text))
        before = part.string[max(part.start() - CONTEXT, 0) : part.start()]
        is_in_template = max(map(before.rfind, ("{{", "{%"))) > max(map(before.rfind, ("}}", "%}")))
        if text not in self.secrets and part["double"] and not (is_in_template or self.dialect in QUOTE_TEXTS_TWICE):
            return _PREFIXED_KEY.sub(_mask_match, _PAIR.sub(_mask_value, text))
        if text in self.secrets or self._is_secret(text, before, part.string[part.end() : part.end() + CONTEXT]):
            self.secrets |= {text} if len(text) >= LEAST_SALT else set()
            return _mask(text)
        return masked_text(text)

    def _is_telling(self, name: str) -> bool:
        return bool(_SECRET_NAME.search(name)) or is_redacted(name, self.redacted)

    def _is_named_as_secret(self, before: str, after: str) -> bool:
        name = _NAME_BEFORE.search(_BETWEEN.sub(" ", before).rstrip()[-CONTEXT // 4 :])
        alias, option = _NAME_AFTER.match(_BETWEEN.sub(" ", after)), _OPTION_BEFORE.search(before[-CONTEXT // 4 :])
        if name and (_is_secret_name(name[1]) or is_redacted(name[1], self.redacted)):
            return True
        return bool((alias and _is_secret_name(alias[1])) or (option and (option[2] or _is_secret_name(option[1]))))

    def _is_secret(self, text: str, before: str, after: str) -> bool:
        if self.has_telling_names and self._is_named_as_secret(before, after):
            return True
        if len(text) < LEAST_SALT or text.startswith("_dbt") or _OF_A_RUN.fullmatch(text) or before.endswith("var("):
            return False
        return any(self.calls[-1:]) or (self.source is not None and text not in self.source)


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _OF_A_SECRET.search(name)


def masked_text(text: str) -> str:
    """Mask what looks secret or personal in a comment, a quoted text or a note."""
    if _OF_A_RUN.fullmatch(text):
        return text
    text = _PAIR.sub(_mask_value, scrub(text))
    text = _RANDOM_TEXT.sub(_mask_match, _PREFIXED_KEY.sub(_mask_match, text))
    for value in personal_values_in(text):
        text = text.replace(value, _mask(value))
    return text


def _mask_value(pair: re.Match[str]) -> str:
    return pair[0] if pair[2].startswith(("{{", "***")) else pair[1] + _mask(pair[2])


def _mask_match(found: re.Match[str]) -> str:
    return _mask(found[0])


def _mask(secret: str) -> str:
    """Three digits of a hash show that a value has changed, and are too few to confirm a guess."""
    return f"***{digest(secret)[:3]}"
