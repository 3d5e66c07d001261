"""Text that stands in for a missing value. Stored readings depend on each list, so none may change."""

_NO_VALUE = ("unknown", "none", "null")

# `not_null` fails a row for one of these, so it takes only the surest.
SURE_PLACEHOLDERS = ("", *_NO_VALUE, "n/a", "(not set)", "0", "-1")
# `watch` only follows their share, so it can take more.
LIKELY_PLACEHOLDERS = (*SURE_PLACEHOLDERS, "-", "--", "?", "nan", "nil", "undefined")
# `duplicates` matches this against words without punctuation. There, 0 and -1 may be real codes.
PLACEHOLDER_WORDS = (
    f"^({'|'.join(_NO_VALUE)}|n ?a|nil|nan|missing|not (known|given|available|provided|applicable)|tb[acd]|xx+)$"
)
