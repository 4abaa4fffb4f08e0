from django.db.models import QuerySet

from annotation.models import Room, Seat
from duologue.accounts.access import Access


def get_visible_rooms(access: Access) -> QuerySet[Room]:
    """Returns all of the project's rooms for an admin, and for an annotator those in which they have a seat."""
    rooms = Room.objects.filter(project=access.project)
    if access.can_manage:
        return rooms
    return rooms.filter(seats__user=access.user) if access.can_annotate else rooms.none()


def get_room_speaker(room: Room, access: Access) -> str:
    """Returns the speaker ("A" or "B") of `access.user` in `room`, or "" for an observer."""
    speakers = Seat.objects.filter(room=room, user=access.user).values_list("speaker", flat=True)
    return (access.can_annotate and speakers.first()) or ""
