"""Finding the parts of a text that may not be English, the only language that Comprehend scores.

Comprehend names only a document's dominant language, and bills each document as 300 characters at
least. So a word list passes the plainly English sentences, and it is asked about each other alone.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from lambda_handlers.moderation.segments import split

_MIN_CHARACTERS = 20  # the least that Comprehend asks for
_MAX_BYTES = 200  # keeps a foreign passage from drowning in a sentence that never ends
_UNKNOWN_SHARE = 0.2
_NO_ABBREVIATION = r"(?<!\b\w\.)(?<!\b(?:Dr|Mr|Ms|St|vs)\.)(?<!\bMrs\.)"
_SENTENCE_END = re.compile(rf"(?<=[.!?;]){_NO_ABBREVIATION}\s|\n")
_LINK = re.compile(r"\bhttps?://\S+")
_UNIT = re.compile(r"(?<=\d)[A-Za-z]{1,2}\b")
_SIGNATURE = re.compile(r"(?:,\s*?\n|\n[-~\u2013\u2014])([^\n]{1,40})\Z")
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)*")
_APOSTROPHES = str.maketrans("\u2018\u2019\u02bc", "'''")
_CONTRACTION = re.compile(r"'(?:s|d|ll|re|ve|m)$|n't$")
_DRAWN_OUT = re.compile(r"(.)\1{2,}")
_LAUGHTER = re.compile(r"a?(?:h[ae]){2,}h?")
_BRITISH = {"our": "or", "is": "iz", "tre": "ter", "ll": "l", "ence": "ense"}
_LETTER_LIKE = re.compile("LATIN|VOWEL SIGN")
_LAST_WESTERN_LETTER = "\u017f"


class Doubts(NamedTuple):
    """What keeps a text from passing as English.

    Attributes:
        sentences: Those to ask Comprehend about, each fit to send.
        unclear: Whether one is too short for Comprehend's word alone, and has no English word.
    """

    sentences: list[str]
    unclear: bool


def has_other_script(text: str) -> bool:
    """Tell whether any letter lies outside the Latin alphabet and its accented forms."""
    return not text.isascii() and any(
        char > _LAST_WESTERN_LETTER
        and (char.isalpha() or _LETTER_LIKE.search(unicodedata.name(char, "")))
        for char in set(unicodedata.normalize("NFD", text.translate(_APOSTROPHES)))
    )


class EnglishScreen:
    """Takes the lists that `word_lists` made at synthesis."""

    def __init__(self, lists: Mapping[str, str]) -> None:
        self._common = frozenset(Path(__file__).with_name("common_words.txt").read_text().split())
        self._words = self._common.union(lists["words"].split())
        self._first_names = frozenset(lists["first_names"].split())
        self._surnames = frozenset(lists["surnames"].split())

    def doubts(self, text: str) -> Doubts:
        sentences, unclear = [], False
        signature = _SIGNATURE.search(text.rstrip()[-100:])
        signed = _words(signature[1]) if signature else []
        text = _LINK.sub(" ", text)
        # With no English beside it, a name may as well be an insult somewhere.
        is_alone = len(list(islice(_WORD.finditer(_for_words(text)), 2))) == 1
        for sentence in _sentences(text):
            words = _words(sentence)
            if self._words.issuperset(map(str.lower, words)):
                continue  # as most are, and this finds out with no call for each word
            if all(map(self._is_known, words)) if is_alone else self._is_english(words):
                continue
            if len(sentence) < _MIN_CHARACTERS and (
                is_alone or not self._has_evidence(words, signed)
            ):
                unclear = True
            # A short one is repeated, since a neighbour's words would lend it their language.
            sentences.append(" ".join([sentence] * (_MIN_CHARACTERS // (len(sentence) + 1) + 1)))
        return Doubts(sentences, unclear)

    def _is_english(self, words: list[str]) -> bool:
        unknown = [
            not (self._is_known(word) or self._is_name(word, before))
            for before, word in pairwise(["", *words])
        ]
        # Unknown words side by side may be a foreign phrase, however much English surrounds them.
        return sum(unknown) <= _UNKNOWN_SHARE * len(words) and not any(map(all, pairwise(unknown)))

    def _has_evidence(self, words: list[str], signed: list[str]) -> bool:
        """Tell whether there is a common English word, or what may be a name that no list has."""
        return not self._common.isdisjoint(map(_stem, words)) or (
            (words == signed or self._is_name(words[0], ""))
            and all(word[0].isupper() for word in words)
        )

    def _is_name(self, word: str, before: str) -> bool:
        # Too many surnames are rude words somewhere for one to count alone.
        follows_name = before.istitle() and (len(before) == 1 or self._is_name(before, ""))
        names = (self._first_names, self._surnames) if follows_name else (self._first_names,)
        return (stem := _CONTRACTION.sub("", word)).istitle() and (
            len(stem) == 1 != len(before) or any(stem.lower() in each for each in names)
        )

    def _is_known(self, word: str) -> bool:
        if word.lower() in self._words or (stem := _stem(word)) in self._words:
            return True
        respelt = [_DRAWN_OUT.sub(r"\1", stem), _DRAWN_OUT.sub(r"\1\1", stem)]
        if len(stem) > 5:
            respelt += [stem.replace(british, other) for british, other in _BRITISH.items()]
        return bool(_LAUGHTER.fullmatch(stem)) or not self._words.isdisjoint(respelt)


def _words(sentence: str) -> list[str]:
    return _WORD.findall(_for_words(sentence))


def _for_words(text: str) -> str:
    text = _UNIT.sub("", text)
    return text if text.isascii() else text.translate(_APOSTROPHES)


def _stem(word: str) -> str:
    return _CONTRACTION.sub("", word.lower())


def _sentences(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text):
        yield from split(sentence, _MAX_BYTES)
