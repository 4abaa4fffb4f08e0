from modeling.models.experiments import Experiment
from modeling.models.runs import Run
from modeling.models.settings import LeaderboardSettings
from modeling.models.studies import Entry, Item, ModelRater, ModelRating, Rating, Source, Study

__all__ = [
    "Entry",
    "Experiment",
    "Item",
    "LeaderboardSettings",
    "ModelRater",
    "ModelRating",
    "Rating",
    "Run",
    "Source",
    "Study",
]
