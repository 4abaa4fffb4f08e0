"""Translated messages for the room's script, which substitutes placeholders such as `{name}`."""

from typing import Any

from django.utils.translation import gettext as _

from duologue.text.turns import MAX_TEXT_LENGTH


def get_room_messages(room_kind: str) -> dict[str, Any]:
    messages = _get_common_messages()
    if room_kind:
        messages["pausesSoon"] = _("Nobody has typed for a while. The room ends in about {seconds} s.")
        messages["pausesWithoutPartner"] = _("{name} is not connected. The room ends in about {seconds} s.")
    if room_kind == "crowd":
        messages["stopped"]["stall"] = _(
            "The model gave no reply: {cause} Resume the room to try again, or leave it and be paid for your part."
        )
    if room_kind == "practice":
        messages["stopped"]["finish"] = _("That was the practice. The real dialogues come next.")
        messages["writers"] = {}
    return messages


def _get_common_messages() -> dict[str, Any]:
    return {
        "refused": {
            "repetition": _("The marked words are copied from the article. Say it in your own words."),
            "not_your_turn": _("Wait for your partner's reply. Your text is kept."),
            "question_changed": _("Your partner changed what you were answering. Read it, then send your text again."),
            "scenario": _("Agree on a scenario first."),
            "must_cite": _("Tap the sentence that you draw on, or tick “No sentence”. Your text is kept."),
            "turn_limit": _("The dialogue has all its turns. Please finish it."),
            "blank": _("Type something first."),
            "too_long": _("A message has at most %(limit)s characters.") % {"limit": MAX_TEXT_LENGTH},
            "answered": _("Your partner has answered already, so it cannot be taken back."),
            "out_of_date": _("The room has just changed. Have a look and try again."),
            "blocked": _("The dialogue cannot finish yet."),
            "not_open": _("This room is no longer open. Your text is kept."),
            "room_full": _("This room is full. Please finish the dialogue."),
            "too_many_proposals": _("This room takes no more proposals. Accept the last one, or leave."),
            "flooding": _("Too many messages at once. Reconnecting…"),
            "try_again": _("The server could not save this yet. It will be sent again by itself."),
            "malformed": _("The server did not understand this. Reload the page."),
        },
        "blocks": {
            "scenario": _("agree on a scenario"),
            "turns": _("take more turns"),
            "perfunctory": _("add fuller turns"),
            "mention": _("mention the article"),
            "grounded": _("draw on the article in more turns"),
        },
        "uncounted": {
            "repeat": _("This repeats an earlier turn, so it does not count."),
            "echo": _("This only repeats your partner, so it does not count."),
            "short": _("This is too short to count as a turn."),
        },
        "stopped": {
            "finish": _("Finished. The dialogue is saved and goes to review."),
            "pause": _("{name} paused the room. It can be resumed from the waiting room."),
            "timeout": _("The room paused itself while waiting for {name}. It can be resumed from the waiting room."),
            "stall": _("The model gave no reply: {cause} Nothing is lost. Resume the room to try again."),
            "rework": _("{name} reopened the room to go on talking. Resume it from the waiting room."),
            "leave": _("{name} left the room. The transcript is kept."),
            "report": _("{name} reported the article. You get another one if there is any."),
            "idle_end": _("The room ended while waiting for {name}. The transcript is kept."),
            "block": _("{name} ended the room. The two of you will not be paired again."),
            "close": _("An admin closed the room. The transcript is kept."),
            "expire": _("The room was not resumed in time. The transcript is kept."),
        },
        "causes": {
            "timeout": _("its server took too long."),
            "unreachable": _("its server cannot be reached."),
            "key": _("its server refused the key."),
            "rejected": _("its server refused the request."),
            "unusable": _("its answers were empty, or copied the article."),
            "no_worker": _("the worker that speaks for it is not running."),
        },
        "writers": {"model": _("By a model"), "model_edited": _("By a model, edited by a person")},
        "needsRework": _("Saved, but it does not meet the rules yet. Rework it under Dialogues to send it to review."),
        "chooseReply": _("Choose the model's reply above."),
        "grounded": _("Turns that cite: {count}"),
        "pausesSoon": _("Nobody has typed for a while. The room pauses itself in about {seconds} s."),
        "pausesWithoutPartner": _("{name} is not connected. The room pauses itself in about {seconds} s."),
        "resuming": _("{name} is waiting to resume this room."),
        "both": _("both of you"),
        "toFinish": _("To finish: {list}"),
        "canFinish": _("You may finish, but go on for as long as the talk flows."),
        "youConfirmed": _("Waiting for {name} to confirm the finish."),
        "partnerConfirmed": _("{name} would like to finish."),
        "yourTurn": _("Your turn"),
        "youOpen": _("You open. Say hello in your part."),
        "theirTurn": _("Waiting for {name}. You can draft your reply."),
        "typing": _("{name} is typing…"),
        "away": _("{name} is not connected"),
        "proposedBy": _("{name} proposed:"),
        "mentioned": _("Article mentioned"),
        "claimed": _("Mention pointed out"),
        "notMentioned": _("Article not mentioned yet"),
        "conflict": _("You wrote {said}; the article says {stated}."),
        "sending": _("Sending…"),
        "takeBack": _("Take back"),
    }
