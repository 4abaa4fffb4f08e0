"""What is stored about a participant: for their download, its erasure, and the datasheet."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import orjson

from annotation.crowd.payouts import erase_settled_ids
from annotation.crowd.progress import set_outcome
from annotation.models import Credit, Outcome, Participant, PaySettings, RoomEvent, WorkTime
from corpus.models import Authorship, Questionnaire
from duologue.accounts.models import Project, User
from duologue.database import InArray

_EXPORTED_FIELDS = (
    "external_id", "study_id", "session_id", "consent_version", "consent_language", "joined_at", "stage", "outcome",
    "code", "quiz_scores", "total_wait_seconds", "answers",
)  # fmt: skip
_OWN_EVENT_KEYS = ("text", "seconds", "pasted", "rhythm")


def _describe_room(seat: Any) -> dict[str, Any]:
    """Only their own words: those of the partner are the partner's data."""
    events = RoomEvent.objects.filter(
        room=seat.room_id, speaker=seat.speaker, kind__in=("say", "propose", "report", "block")
    )
    questionnaires = Questionnaire.objects.filter(dialogue=seat.room.dialogue_id or 0, speaker=seat.speaker)
    return {
        "opened_at": seat.room.created_at,
        "state": seat.room.dialogue.state if seat.room.dialogue else seat.room.phase,
        "messages": [
            {"kind": kind} | {key: value for key, value in orjson.loads(data).items() if key in _OWN_EVENT_KEYS}
            for kind, data in events.order_by("number").values_list("kind", "data")
        ],
        "answers": questionnaires.values_list("answers", flat=True).first() or [],
    }


def export_personal_data(participant: Participant) -> dict[str, Any]:
    user, own_rows = participant.user, {"project": participant.project_id, "user": participant.user_id}
    seats = user.seats.filter(project=participant.project_id).select_related("room__dialogue").order_by("id")
    return {
        "alias": user.name,
        **{name: getattr(participant, name) for name in _EXPORTED_FIELDS},
        "rooms": list(map(_describe_room, seats)),
        "credits": list(
            Credit.objects.filter(**own_rows).order_by("id").values("day", "kind", "quantity", "rate", "currency")
        ),
        "time_worked": list(WorkTime.objects.filter(**own_rows).order_by("day").values("day", "seconds")),
    }


def erase_participant(user: User) -> None:
    """Part of removing `user`, who is inactive by now. The caller holds the project's lock."""
    for participant in Participant.objects.filter(user=user):
        set_outcome(participant, Outcome.NO_CONSENT)
        Participant.objects.filter(user=user).update(study_id="", session_id="", answers=[])
        erase_settled_ids(participant.link)


def describe_consent_and_pay(project: Project, dialogue_ids: Sequence[int], **kwargs: Any) -> dict[str, list[str]]:
    """The datasheet's section on the participants who wrote these dialogues, if any did."""
    authorships = Authorship.objects.filter(InArray("dialogue", dialogue_ids), user__participant__project=project)
    participants = project.participants.filter(user__in=authorships.values("user"))
    if not (
        project.participants.exists() and (versions := Counter(participants.values_list("consent_version", flat=True)))
    ):
        return {}
    paragraphs = [
        f"Participants who accepted version {version} of the consent text: {count:,}."
        for version, count in sorted(versions.items())
    ]
    credits = Credit.objects.filter(InArray("dialogue", dialogue_ids), user__in=participants.values("user"), quantity=1)
    rates = sorted(set(credits.exclude(rate=None).values_list("currency", "rate")))
    paragraphs.append(
        f"Pay for each accepted dialogue: {', '.join(f'{rate} {currency}' for currency, rate in rates) or 'not set'}."
    )
    extras = Credit.objects.filter(project=project, dialogue=None, user__in=participants.values("user"))
    for currency, rate in sorted(set(extras.filter(kind=Credit.Kind.WAITING).values_list("currency", "rate"))):
        paragraphs.append(f"Pay for each started minute of waiting: {rate} {currency}.")
    currency = PaySettings.get_for_project(project.pk).currency
    for reward in sorted(set(participants.values_list("link__base_reward", flat=True)) - {0}):
        paragraphs.append(f"Minimum pay for finishing, which counts towards these earnings: {reward} {currency}.")
    paragraphs.append("Someone whose partner left was paid for their share of the turns.")
    return {"Consent and pay": paragraphs}
