"""The values to which a limit can be loosened, each a round one."""

from datetime import timedelta
from decimal import Decimal

from ebbline.common.settings.values import Amount

LARGEST_DROP = 90  # percent: a rule that sees only a larger drop is hardly a rule
TWO_DIGITS = [Decimal(digits).scaleb(power).normalize() + 0 for power in range(-7, 11) for digits in range(10, 100)]


def amounts_above(limit: Amount, widest: bool, zero_is_share: bool = True) -> list[str]:
    is_share = limit.is_share or (zero_is_share and not limit.value)
    most = Decimal(LARGEST_DROP) / 100 if is_share and not widest else TWO_DIGITS[-1]
    return [str(Amount(step, is_share)) for step in TWO_DIGITS if limit.value < step <= most]


def spans_above(limit: timedelta) -> list[str]:
    units = (("s", 1, 120), ("m", 60, 180), ("h", 3600, 24 * 14))
    by_seconds = {seconds * n: f"{n}{unit}" for unit, seconds, most in units for n in range(1, most)}
    return [by_seconds[seconds] for seconds in sorted(by_seconds) if seconds > limit.total_seconds()]
