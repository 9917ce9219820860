"""Names and cells as people read them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

# A spreadsheet runs a cell that matches the first pattern and not the second. Signs alone, such as
# the genotype +/-, are no formula. Arrow and the page's JavaScript both read these.
FORMULA = r"^[\t\r]|^\s*([=@]\s*\S|[-+][^\p{L}\p{N}]*[\p{L}\p{N}])"
PLAIN_NUMBER = r"^ *[-+][\d., ]*([eE][-+]?\d+)?%? *$"
# "None", "?" and "-" are left out of these: they are often real answers.
GAP_WORDS = "", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"


def listed(names: Iterable[Any], most: int = 12) -> str:
    """Join names for a message of one line."""
    shown = [" ".join(str(name).split()) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def natural_key(text: str) -> list[str | tuple[int, str]]:
    """Sort "cluster 2" before "cluster 10"."""
    parts = re.split(r"(\d+)", text.casefold())
    return [(len(part), part) if i % 2 else part for i, part in enumerate(parts)]


def folded(label: str) -> str:
    """Spell "Male", "MALE" and "male." alike. Case matters in one letter, and in genotypes."""
    label = unicodedata.normalize("NFKC", label)
    if re.fullmatch(r"(?i).|((.)\2/?)+|(.)/\3", label):
        return label
    return " ".join(label.casefold().removesuffix(".").split())


def spelt(label: Any) -> str:
    """Spell a label so that 3, 3.0 and " 3" are one."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", str(label).strip())
