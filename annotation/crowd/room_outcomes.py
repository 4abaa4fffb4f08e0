"""What waiting and the end of a room mean for a participant. Callers hold the project's lock."""

from collections.abc import Collection, Mapping
from decimal import ROUND_UP, Decimal
from math import ceil

from annotation.crowd.progress import Stage, advance_stage, is_at_stage
from annotation.ledger import add_work_time, credit_extra, get_dialogue_rate
from annotation.models import Credit, CrowdSettings, Participant, PaySettings, Room, RoomSettings
from duologue.accounts.models import Membership

SPARE_ROOMS = 2  # waiting and unfinished dialogues are paid for this many more rooms than a participant must finish


def _get_membership(participant: Participant) -> Membership:
    return Membership.objects.get(project=participant.project_id, user=participant.user_id)


def record_wait(participant: Participant, seconds: float, settings: CrowdSettings) -> None:
    """Credits each minute as it starts, so that someone who then closes the page has been paid."""
    started_minutes = ceil(participant.total_wait_seconds / 60)
    participant.wait_seconds += seconds
    participant.total_wait_seconds += seconds
    participant.save(update_fields=["wait_seconds", "total_wait_seconds"])
    add_work_time(participant.project_id, participant.user_id, seconds)
    if ceil(participant.total_wait_seconds / 60) > started_minutes:
        max_count = ceil(settings.max_wait_seconds / 60) * (settings.dialogues_to_finish + SPARE_ROOMS)
        credit_extra(_get_membership(participant), Credit.Kind.WAITING, settings.wait_rate, max_count=max_count)


def get_required_count(settings: CrowdSettings, room_settings: RoomSettings) -> int:
    return min(settings.dialogues_to_finish, room_settings.max_dialogues_per_person or settings.dialogues_to_finish)


def record_finished_room(room: Room, user_ids: Collection[int], room_settings: RoomSettings) -> None:
    settings = CrowdSettings.get_for_project(room.project_id)
    for participant in Participant.objects.filter(project=room.project_id, user__in=user_ids):
        if room.kind == Room.Kind.PRACTICE:
            is_complete = is_at_stage(participant, Stage.PRACTICE)
        else:
            participant.dialogue_count += 1
            participant.save(update_fields=["dialogue_count"])
            has_enough = participant.dialogue_count >= get_required_count(settings, room_settings)
            is_complete = has_enough and is_at_stage(participant, Stage.WORK)
        if is_complete:
            advance_stage(participant, settings)


def record_abandoned_room(room: Room, turn_counts: Mapping[int, int]) -> None:
    """Pays those who stayed for their share of the turns needed. `turn_counts` has their turns that count."""
    settings = CrowdSettings.get_for_project(room.project_id)
    min_turns = room.rule_settings["min_turns"]
    stayers = Participant.objects.filter(project=room.project_id, user__in=list(turn_counts))
    for participant in stayers:
        membership = _get_membership(participant)
        rate = get_dialogue_rate(PaySettings.get_for_project(room.project_id), membership.team_id) or Decimal(0)
        amount = (rate * min(turn_counts[participant.pk], min_turns) / min_turns).quantize(Decimal("0.01"), ROUND_UP)
        credit_extra(membership, Credit.Kind.PARTIAL, amount, max_count=settings.dialogues_to_finish + SPARE_ROOMS)
    if room.stopped_how != "report":  # the pair gets another article
        stayers.update(has_lost_partner=True)
