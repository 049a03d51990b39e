"""Finding whole words and phrases, whatever their letter case or look-alike characters."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from lambda_handlers.moderation.segments import without_controls


def _letters(alphabet: str, latin_by_name: dict[str, str]) -> dict[int, str]:
    return {
        ord(unicodedata.lookup(f"{alphabet} {name}")): latin
        for name, latin in latin_by_name.items()
    }


# fmt: off
_LOOK_ALIKES = _letters("CYRILLIC SMALL LETTER", {
    "A": "a", "VE": "b", "ES": "c", "KOMI DE": "d", "IE": "e", "EN": "h", "SHHA": "h",
    "BYELORUSSIAN-UKRAINIAN I": "i", "JE": "j", "KA": "k", "PALOCHKA": "l", "EM": "m", "PE": "n",
    "O": "o", "ER": "p", "QA": "q", "GHE": "r", "DZE": "s", "TE": "t", "IZHITSA": "v", "WE": "w",
    "HA": "x", "U": "y", "STRAIGHT U": "y",
}) | _letters("GREEK SMALL LETTER", {
    "ALPHA": "a", "BETA": "b", "EPSILON": "e", "IOTA": "i", "KAPPA": "k", "ETA": "n",
    "OMICRON": "o", "RHO": "p", "TAU": "t", "UPSILON": "u", "MU": "u", "NU": "v", "OMEGA": "w",
    "CHI": "x", "GAMMA": "y", "ZETA": "z",
}) | _letters("ARMENIAN SMALL LETTER", {
    "HO": "h", "VO": "n", "OH": "o", "SEH": "u",
}) | _letters("LATIN SMALL LETTER", {"ALPHA": "a", "IOTA": "i"})
# fmt: on
# These resemble one Latin letter as capitals, and another once their case is folded.
_CAPITALS = _letters("GREEK CAPITAL LETTER", {"ETA": "h", "MU": "m", "NU": "n", "UPSILON": "y"})
_STYLED_LETTER = re.compile(
    r"(?:LATIN (?:SMALL |CAPITAL )?|INDICATOR SYMBOL )LETTER "
    r"(?:SMALL CAPITAL |DOTLESS |SCRIPT )?([A-Z])(?: WITH |$)"
)
_INVISIBLE = "\0"
# Other punctuation counts, or the entry "a$$" would block the word "a".
_TOKEN = re.compile(r"[^\W_]+|[^\s_-]")


class Blocklist:
    def __init__(self, entries: Iterable[str]) -> None:
        self._phrases = {_tokens(_fold(entry), "") for entry in entries} - {()}
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)
        for phrase in self._phrases:
            self._lengths[phrase[0]].add(len(phrase))

    def matches(self, text: str) -> bool:
        if not self._phrases:
            return False
        # An invisible character may hide inside a word, or stand for the space beside it.
        readings = {
            _tokens(folded, invisible)
            for folded in map(_fold, {text, text.translate(_CAPITALS)})
            for invisible in (("", " ") if _INVISIBLE in folded else ("",))
        }
        return any(
            tokens[start : start + length] in self._phrases
            for tokens in readings
            if not self._lengths.keys().isdisjoint(tokens)  # spares most texts the loop
            for start, token in enumerate(tokens)
            for length in self._lengths.get(token, ())
        )


def _tokens(folded: str, invisible: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(folded.replace(_INVISIBLE, invisible)))


def _fold(text: str) -> str:
    text = without_controls(text, _INVISIBLE)
    if text.isascii():
        return text.lower()
    return "".join(map(_plain, unicodedata.normalize("NFKD", text).casefold()))


@lru_cache(maxsize=4096)
def _plain(char: str) -> str:
    category, name = unicodedata.category(char), unicodedata.name(char, "")
    if "VOWEL SIGN" in name:  # no accent but part of its word, which \w would end here
        return f"v{ord(char):x}"
    if category in ("Mn", "Me"):
        return ""
    if category == "Cf" or name.endswith("FILLER"):
        return _INVISIBLE
    if category == "Pd":
        return "-"
    if name == "RIGHT SINGLE QUOTATION MARK":
        return "'"
    styled = _STYLED_LETTER.search(name)
    return styled[1].lower() if styled else char.translate(_LOOK_ALIKES)
