"""The questions that a speaker answers after a dialogue."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from annotation.models import Room, Seat
from corpus.models import Questionnaire
from corpus.models.protocols import get_protocol
from corpus.questions import MAX_ANSWER_LENGTH, Answer, Question
from duologue.accounts.models import Project, User


def _build_field(question: Question, *, is_required: bool) -> forms.Field:
    options: dict[str, Any] = {"label": question.text, "required": is_required}
    if question.kind == "text":
        return forms.CharField(max_length=MAX_ANSWER_LENGTH, widget=forms.Textarea({"rows": 2}), **options)
    if question.kind == "scale":
        options["help_text"] = _("1 is the lowest, and %(points)s the highest.") % {"points": question.points}
    values = question.choices if question.kind == "choice" else list(map(str, range(1, question.points + 1)))
    return forms.ChoiceField(choices=[(value, value) for value in values], widget=forms.RadioSelect, **options)


class QuestionsForm(forms.Form):
    def __init__(self, data: Any, questions: Sequence[Question], *, is_required: bool = False) -> None:
        super().__init__(data)
        self._questions = {f"answer_{index}": question for index, question in enumerate(questions)}
        for name, question in self._questions.items():
            self.fields[name] = _build_field(question, is_required=is_required)

    def get_answers(self, speaker: Any = "") -> list[dict[str, str]]:
        return [
            asdict(Answer(question.text, question.kind, value.replace("\r\n", "\n"), speaker))
            for name, question in self._questions.items()
            if (value := self.cleaned_data[name])
        ]


def get_open_questions(room: Room, speaker: str) -> list[Question]:
    """Empty unless the room has a dialogue about which `speaker` has not been asked yet."""
    questions = get_protocol(room).get_questions(speaker) if room.dialogue_id else []
    is_open = questions and not Questionnaire.objects.filter(dialogue=room.dialogue_id, speaker=speaker).exists()
    return questions if is_open else []


def find_unanswered_room_id(project: Project, user: User) -> int | None:
    """Only the latest room is asked about: an earlier one is no longer fresh in mind."""
    seats = Seat.objects.filter(project=project, user=user).select_related("room__protocol")
    seat = seats.order_by("id").last()
    return seat.room_id if seat and get_open_questions(seat.room, seat.speaker) else None


def save_answers(room: Room, speaker: str, answers: list[dict[str, str]]) -> None:
    """The first submission counts."""
    defaults = {"project_id": room.project_id, "answers": answers}
    Questionnaire.objects.get_or_create(dialogue=room.dialogue, speaker=speaker, defaults=defaults)
