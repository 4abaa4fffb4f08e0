"""The questions of a questionnaire, and the answers to them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict

from django.utils.translation import gettext as _

from duologue.typed_values import Bounds, InvalidValue

MAX_QUESTIONS = 30
MAX_ANSWER_LENGTH = 2_000

Label = Annotated[str, Bounds(1, 300)]


@dataclass(frozen=True)
class Question:
    text: Label
    kind: Literal["scale", "choice", "text"] = "scale"
    choices: Annotated[tuple[Label, ...], Bounds(0, 20)] = ()
    points: Annotated[int, Bounds(2, 10)] = 5  # a scale runs from 1 to this
    speaker: Literal["", "A", "B"] = ""  # "" asks both


@dataclass(frozen=True)
class QuizQuestion:
    text: Label
    choices: Annotated[tuple[Label, ...], Bounds(2, 20)] = ()
    answer: Annotated[str, Bounds(0, 300)] = ""  # the right one of `choices`

    def to_question(self) -> Question:
        return Question(self.text, "choice", self.choices)


@dataclass(frozen=True)
class Answer:
    """It repeats its question, since a project's questionnaire may change."""

    question: Label
    kind: Literal["scale", "choice", "text"]
    value: Annotated[str, Bounds(1, MAX_ANSWER_LENGTH)]
    speaker: Literal["", "A", "B"] = ""


class AnswerSummary(TypedDict):
    question: str
    kind: str
    count: int
    mean: float | None  # of a scale
    counts: list[dict[str, Any]]  # `value` and `count`; empty for free text


def check_questions(questions: Sequence[Question], key: str) -> None:
    for index, question in enumerate(questions):
        if question.kind == "choice" and len(set(question.choices)) < max(len(question.choices), 2):
            raise InvalidValue(f"{key}[{index}].choices", _("Give two or more different choices."))
        if question.text in [other.text for other in questions[:index]]:
            raise InvalidValue(f"{key}[{index}].text", _("An earlier question has the same text."))


def check_quiz(questions: Sequence[QuizQuestion], key: str) -> None:
    check_questions([question.to_question() for question in questions], key)
    for index, question in enumerate(questions):
        if question.answer not in question.choices:
            raise InvalidValue(f"{key}[{index}].answer", _("The right answer must be one of the choices."))


def summarize_answers(answers: Iterable[dict[str, str]]) -> list[AnswerSummary]:
    values_by_question: dict[tuple[str, str], Counter[str]] = {}
    for answer in answers:
        values_by_question.setdefault((answer["question"], answer["kind"]), Counter())[answer["value"]] += 1
    summaries = []
    for (question, kind), values in values_by_question.items():
        counts = [] if kind == "text" else sorted(values.items(), key=lambda item: (len(item[0]), item[0]))
        mean = sum(int(value) * count for value, count in counts) / values.total() if kind == "scale" else None
        rows = [{"value": value, "count": count} for value, count in counts]
        summaries.append(AnswerSummary(question=question, kind=kind, count=values.total(), mean=mean, counts=rows))
    return summaries
