"""Scoring English text with Comprehend, whose calls the batch's texts share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Final

from lambda_handlers.moderation.language import EnglishScreen, has_other_script
from lambda_handlers.moderation.segments import split, unaccented
from lambda_handlers.moderation.texts import Text, highest
from stream_constructs.recipes.moderation.settings import OVERALL_TOXICITY, ModerationSettings
from stream_constructs.runtime import Batch
from stream_constructs.runtime.bulk import Write, rejection, write_all

if TYPE_CHECKING:
    from types_boto3_comprehend import ComprehendClient

CONCURRENCY = 16

_SEGMENT_BYTES = 1_000
_SEGMENTS_PER_CALL = 10
_SENTENCES_PER_CALL = 25
_ENGLISH: Final = "en"


@dataclass
class _Question:
    """A piece of text, and the score that Comprehend gave each label."""

    text: str
    scores: dict[str, float] = field(default_factory=dict)


_Send = Callable[[list[_Question]], dict[int, Exception]]
_Answers = list[list[dict[str, float]]]
"""For each text, the scores of each of its pieces."""


class ComprehendScorer:
    def __init__(
        self, settings: ModerationSettings, comprehend: ComprehendClient, screen: EnglishScreen
    ) -> None:
        self._settings = settings
        self._comprehend = comprehend
        self._screen = screen

    def score(self, batch: Batch, texts: list[Text]) -> None:
        english = [text for text in texts if not has_other_script(text.content)]
        if self._settings.english_confidence:
            english = self._keep_english(batch, english)
        for text in set(texts).difference(english):
            text.case.flag(text.attribute, "language")
        # The scores of other languages mean nothing, and could reject innocent text.
        self._check_toxicity(batch, english)
        if self._settings.personal_data_bands:
            self._check_personal_data(batch, english)

    def _keep_english(self, batch: Batch, texts: list[Text]) -> list[Text]:
        doubts = {text.content: self._screen.doubts(text.content) for text in texts}
        answers = _ask(
            batch, texts, lambda c: doubts[c].sentences, self._detect_language, _SENTENCES_PER_CALL
        )
        english = [
            text
            for text, sentences in zip(texts, answers, strict=True)
            if all(each.get(_ENGLISH, 0) >= self._settings.english_confidence for each in sentences)
        ]
        for text in english:
            if doubts[text.content].unclear:
                text.case.flag(text.attribute, "language_unclear")
        return english

    def _check_toxicity(self, batch: Batch, texts: list[Text]) -> None:
        def segments(content: str) -> Iterable[str]:
            return split(unaccented(content), _SEGMENT_BYTES)

        answers = _ask(batch, texts, segments, self._detect_toxicity, _SEGMENTS_PER_CALL)
        for text, parts in zip(texts, answers, strict=True):
            text.weigh(highest(pair for part in parts for pair in part.items()), self._settings)

    def _check_personal_data(self, batch: Batch, texts: list[Text]) -> None:
        # There is no batch form, and joined texts would be read as each other's context.
        answers = _ask(batch, texts, lambda content: [content], self._detect_personal_data, 1)
        for text, (scores,) in zip(texts, answers, strict=True):
            for label, band in self._settings.personal_data_bands.items():
                if label in scores:
                    text.case.weigh(text.attribute, "personal_data", label, scores[label], band)

    def _detect_language(self, questions: list[_Question]) -> dict[int, Exception]:
        response = self._comprehend.batch_detect_dominant_language(
            TextList=[question.text for question in questions]
        )
        for result in response["ResultList"]:
            questions[result["Index"]].scores = {
                found["LanguageCode"]: found["Score"] for found in result["Languages"]
            }
        # Any other error leaves its sentence with no language, and so for review.
        return {
            error["Index"]: rejection(error["ErrorCode"], transient=True)
            for error in response["ErrorList"]
            if error["ErrorCode"].upper().startswith(("INTERNAL", "THROTTL"))
        }

    def _detect_toxicity(self, questions: list[_Question]) -> dict[int, Exception]:
        response = self._comprehend.detect_toxic_content(
            TextSegments=[{"Text": question.text} for question in questions], LanguageCode=_ENGLISH
        )
        for question, result in zip(questions, response["ResultList"], strict=True):
            question.scores = {label["Name"]: label["Score"] for label in result["Labels"]}
            question.scores[OVERALL_TOXICITY] = result["Toxicity"]
        return {}

    def _detect_personal_data(self, questions: list[_Question]) -> dict[int, Exception]:
        (question,) = questions
        response = self._comprehend.detect_pii_entities(Text=question.text, LanguageCode=_ENGLISH)
        question.scores = highest((found["Type"], found["Score"]) for found in response["Entities"])
        return {}


def _ask(
    batch: Batch,
    texts: list[Text],
    pieces_of: Callable[[str], Iterable[str]],
    send: _Send,
    per_call: int,
) -> _Answers:
    """Ask about each distinct piece once. A failure falls on the first text that holds it."""
    writes: dict[str, Write[_Question]] = {}
    pieces = [list(pieces_of(text.content)) for text in texts]
    for text, own in zip(texts, pieces, strict=True):
        for piece in own:
            writes.setdefault(piece, Write(text.case.change, _Question(piece)))
    write_all(batch, writes.values(), send, max_entries=per_call, concurrency=CONCURRENCY)
    return [[writes[piece].entry.scores for piece in own] for own in pieces]
