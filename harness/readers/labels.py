"""The text of row labels and factor levels: summary keywords, and variant spellings of one level."""

import re
import unicodedata
from collections.abc import Iterable

from ..errors import InputError

# Regular expression alternatives, in syntax common to Python and to Arrow's RE2.
TOTAL_KEYWORDS = (
    "(sub|grand|sous)?tota(ls?|le|al|ux)|sums?|suma|soma|somm[ae]|(zwischen|gesamt)?summ[ae]|(ins)?gesamt(ergebnis)?"
    "|razem|toplam|celkem|yhteensä|összesen|итого|всего|[合小総总總][計计]|합계"
)
STATISTIC_KEYWORDS = (
    "mean|averages?|avg|median|overall|std|st ?dev|standard (deviation|error)|variance|minimum|maximum"
    "|mittelwert|durchschnitt|moyenne|promedio|média|gemiddelde|среднее|平均[値值]?|평균"
)
SUMMARY_KEYWORDS = f"{TOTAL_KEYWORDS}|{STATISTIC_KEYWORDS}"
SUMMARY_KEYWORD = re.compile(rf"(?<![^\W\d_])({SUMMARY_KEYWORDS})(?![^\W\d_])", re.IGNORECASE)
# Letter case distinguishes the genotypes AA, Aa and aa.
_GENOTYPE = re.compile(r"(([a-z])\2)+")
_ZERO_WIDTH = re.compile("[\u200b\u2060\ufeff]")


def normalize_label(label: str) -> str:
    """Return a key that is equal for labels that differ only in whitespace or Unicode normalization form."""
    return " ".join(unicodedata.normalize("NFC", _ZERO_WIDTH.sub("", label)).split())


def merge_spellings(labels: Iterable[str]) -> list[str]:
    """Replace each label by the first label with the same `normalize_label` key."""
    first_spellings: dict[str, str] = {}
    return [first_spellings.setdefault(normalize_label(label), label) for label in labels]


def validate_letter_case(levels: Iterable[str], description: str) -> None:
    """Reject `levels` that differ only in letter case: they may be one level or two."""
    first_spellings: dict[str, str] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", normalize_label(level)).casefold()
        if first_spellings.setdefault(key, level) != level and not _GENOTYPE.fullmatch(key):
            raise InputError(
                f"{description} are ambiguous: {first_spellings[key]!r} and {level!r} differ only in letter case; "
                "use one spelling if they are the same, or rename one if they are distinct"
            )
