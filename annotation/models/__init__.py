from annotation.models.crowd import (
    Block,
    ConsentText,
    CrowdSettings,
    JoinLink,
    Outcome,
    Participant,
    PaymentExport,
    Payout,
)
from annotation.models.gold import GoldAnswer, GoldRevision
from annotation.models.pairing import PairHistory, Ticket
from annotation.models.pay import Credit, PaySettings, TeamRate, WorkTime
from annotation.models.rooms import ModelSeat, Room, RoomEvent, Seat
from annotation.models.settings import Acknowledgement, Guidelines, ReviewSettings, RoomSettings
from annotation.models.work import Draft

__all__ = [
    "Acknowledgement",
    "Block",
    "ConsentText",
    "Credit",
    "CrowdSettings",
    "Draft",
    "GoldAnswer",
    "GoldRevision",
    "Guidelines",
    "JoinLink",
    "ModelSeat",
    "Outcome",
    "PairHistory",
    "Participant",
    "PaySettings",
    "PaymentExport",
    "Payout",
    "ReviewSettings",
    "Room",
    "RoomEvent",
    "RoomSettings",
    "Seat",
    "TeamRate",
    "Ticket",
    "WorkTime",
]
