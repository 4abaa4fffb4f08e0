"""Article categories. The ones that a project collects are its topics."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from django.db import models
from django.utils.translation import get_language
from django.utils.translation import gettext_lazy as _

from duologue.errors import BadInput
from duologue.text.units import split_units


class Category(models.TextChoices):
    SPORTS = "sports", _("Sports")
    ENTERTAINMENT = "entertainment", _("Entertainment")
    TECHNOLOGY = "technology", _("Technology")
    GAMES = "games", _("Games")
    EDUCATION = "education", _("Education")
    HEALTH = "health", _("Health")
    POLITICS = "politics", _("Politics")
    ECONOMICS = "economics", _("Finance")
    PROPERTY = "property", _("Property")
    HOME = "home", _("Home and living")
    FASHION = "fashion", _("Fashion")
    TRAVEL = "travel", _("Travel")
    CARS = "cars", _("Cars")
    CULTURE = "culture", _("Culture")
    CRIME = "crime", _("Crime")
    ABUSE = "abuse", _("Abuse")
    DISASTER = "disaster", _("Disasters and accidents")
    SOCIETY = "society", _("Society")
    OTHER = "other", _("Other")


type OwnTopics = Mapping[str, Mapping[str, str]]  # name -> {"en": label, "zh": label}

# Settings, and the articles of a project that collects it, use this name for Category.ECONOMICS. In other projects,
# articles keep the value "economics", which API clients rely on.
FINANCE = "finance"
KNOWN_TOPICS = [FINANCE if category == Category.ECONOMICS else category for category in Category.values]
MIN_EXAMPLES = 3  # of each required category, and of one harmless one, before the classifier guesses
MAX_NAME_LENGTH = 40
MAX_OWN_TOPICS = 100

_HARM_CATEGORIES = (Category.CRIME.value, Category.ABUSE.value, Category.DISASTER.value)  # keywords find these
_LABEL_KEYS = ("en", "zh")
_MAX_LABEL_LENGTH = 60
_TOPIC_NAME = re.compile(rf"[^\W_][\w-]{{0,{MAX_NAME_LENGTH - 1}}}")
_TOPIC_LABEL = re.compile(rf"[^|｜]{{0,{_MAX_LABEL_LENGTH}}}")
# Values and field names that forms and filters use beside those of topics.
_RESERVED_NAMES = {"any", "unsuitable", "economics", "dialogues_per_article", "form_version", "csrfmiddlewaretoken"}

_ALIASES = {
    "sports": "sport 体育 运动 足球 篮球",
    "entertainment": "ent showbiz 娱乐 影视 明星",
    "technology": "tech it scitech science 科技 科学 数码 互联网",
    "games": "game gaming 游戏 电竞",
    "education": "edu 教育",
    "health": "健康 养生",
    "politics": "political military diplomacy 时政 政治 政务 军事 外交",
    "economics": "economy finance financial business stock stocks 财经 经济 金融 股票 证券",
    "property": "realestate house 房产 房地产",
    "home": "家居",
    "fashion": "时尚",
    "travel": "旅游",
    "cars": "car auto 汽车",
    "culture": "文化",
    "crime": "犯罪 案件 刑案",
    "abuse": "虐待 家暴 霸凌",
    "disaster": "disasters accident 灾害 灾难 事故",
    "society": "社会",
    "other": "其他 其它 招聘 彩票 星座",
}
_CATEGORY_BY_ALIAS = {alias: name for name, aliases in _ALIASES.items() for alias in [name, *aliases.split()]}


def default_topics() -> list[str]:
    return Category.values[:6]


def default_sensitive() -> list[str]:
    return [Category.POLITICS.value, FINANCE, *_HARM_CATEGORIES]


@lru_cache(maxsize=4096)
def normalize_label(label: str) -> str:
    return "".join(split_units(label))


def get_label_category(label: str) -> str:
    """The built-in category that `label` names, or ""."""
    return _CATEGORY_BY_ALIAS.get(normalize_label(label), "")


def get_topic_display_name(topic: str, own_topics: OwnTopics) -> str:
    """The label in the active language. An undefined `topic`, as in an imported corpus, is returned unchanged."""
    if topic in own_topics:
        return own_topics[topic]["zh" if (get_language() or "").startswith("zh") else "en"]
    category = Category.ECONOMICS.value if topic == FINANCE else topic
    return str(Category(category).label if category in Category.values else topic or _("No topic"))


def parse_own_topic(table: Mapping[str, Any]) -> OwnTopics:
    """Validates a table {name, en, zh}. A missing label defaults to the other one, or else to the name."""
    name = table.get("name")
    if unknown_keys := set(table) - {"name", *_LABEL_KEYS}:
        raise BadInput(_("A topic has the keys name, en and zh, not “%(key)s”.") % {"key": min(unknown_keys)})
    if not isinstance(name, str) or not _TOPIC_NAME.fullmatch(name) or name != name.lower():
        message = _("A topic's name has 1 to %(limit)s lower-case letters, digits, - or _, unlike “%(name)s”.")
        raise BadInput(message % {"name": name or "", "limit": MAX_NAME_LENGTH})
    if name in _RESERVED_NAMES:
        raise BadInput(_("“%(name)s” is reserved. Choose another name.") % {"name": name})
    labels = [table.get(key, "") for key in _LABEL_KEYS]
    if not all(isinstance(label, str) and _TOPIC_LABEL.fullmatch(label) and label.isprintable() for label in labels):
        message = _("A label of “%(name)s” must be one line of at most %(limit)s characters, without “|”.")
        raise BadInput(message % {"name": name, "limit": _MAX_LABEL_LENGTH})
    english, chinese = (label.strip() for label in labels)
    return {name: {"en": english or chinese or name, "zh": chinese or english or name}}


class Taxonomy:
    """A project's categories: the built-in ones and its own, each collected, sensitive or off topic."""

    def __init__(
        self, topics: Sequence[str], sensitive: Sequence[str], own_topics: OwnTopics, aliases: Mapping[str, str]
    ) -> None:
        self.topics = list(topics)
        self.own_topics = own_topics
        self._finance_name = FINANCE if FINANCE in topics else Category.ECONOMICS.value
        self.categories = list(dict.fromkeys(map(self.resolve_category, [*Category.values, *sorted(own_topics)])))
        self.sensitive = list(map(self.resolve_category, sensitive))
        self.harm_categories = [category for category in _HARM_CATEGORIES if category in self.sensitive]
        # No keyword holds an article of these, so the classifier needs examples of each.
        self.required_categories = [category for category in self.sensitive if category not in _HARM_CATEGORIES]
        own_aliases = {
            normalize_label(label): name
            for name in sorted(own_topics, key=lambda name: (name in topics or name in sensitive, name))
            for label in (name, *own_topics[name].values())
        }
        self._category_by_alias = {
            alias: category
            for source in (_CATEGORY_BY_ALIAS, own_aliases, aliases)
            for alias, name in source.items()
            if alias and (category := self.resolve_category(name)) in ("", *self.categories)
        }

    def resolve_category(self, name: str) -> str:
        """The project's name for the category `name`. See FINANCE."""
        return self._finance_name if name in (FINANCE, Category.ECONOMICS) else name

    def get_label_category(self, label: str) -> str:
        """The category that `label` names, or "". The project's aliases and own topics override built-in aliases."""
        return self._category_by_alias.get(normalize_label(label), "")

    def get_choices(self, categories: Iterable[str]) -> list[tuple[str, str]]:
        return [(category, get_topic_display_name(category, self.own_topics)) for category in categories]

    def check_category(self, name: str) -> str:
        """Returns the project's name for `name`, or raises BadInput if it has no such category."""
        if self.resolve_category(name) not in self.categories:
            message = _("This project has no category “%(name)s”. Its topics are: %(topics)s.")
            raise BadInput(message % {"name": name, "topics": ", ".join(self.topics)})
        return self.resolve_category(name)
