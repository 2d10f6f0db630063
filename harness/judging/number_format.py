"""Number formats that findings share with the tables beside them, so that both show the same digits."""

from math import floor, isfinite, log10

ABSENT = "none"


def format_number(value: float | None, digits: int = 4) -> str:
    """Format `value` to `digits` significant digits, or as an integer if that has more; "none" if it is not finite."""
    if value is None or not isfinite(value):
        return ABSENT
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".replace("e+0", "e").replace("e-0", "e-").replace("e+", "e")


def count_significant_digits(value: float | None, difference: float) -> int:
    """Return the digits of `value`, from 4 to 16, at which a change of `difference` shows in the last two."""
    if not value or not isfinite(value) or not 0 < difference < float("inf"):
        return 4
    return min(max(floor(log10(abs(value))) - floor(log10(difference)) + 2, 4), 16)


def format_statistic_pair(expected: float | None, observed: float | None, interval_width: float) -> tuple[str, str]:
    """Format a statistic of the reference and of the draws alike, to about 0.001 of the 95% interval's width."""
    digits = count_significant_digits(expected, interval_width / 20)
    return format_number(expected, digits), format_number(observed, digits)


def format_two_digits(value: float) -> str:
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if 10 <= abs(rounded) < 1e7 else f"{rounded:g}"


def format_percentage(fraction: float) -> str:
    """Format `fraction` as a whole percentage, with more digits near 0 and 1."""
    if fraction in (0, 1) or 0.095 < fraction < 0.995:
        return f"{fraction:.0%}"
    return f"{100 * fraction:.{3 if fraction > 0.5 else 2}g}%"
