"""The names under which strangers see each other."""

from django.utils.crypto import salted_hmac

from duologue.accounts.models import Project

_WORDS = {
    "zh": ["水獭", "白鹭", "松鼠", "海豚", "熊猫", "喜鹊", "刺猬", "企鹅", "羚羊", "鹦鹉", "海狸", "麋鹿"],
    "en": [
        "Otter",
        "Heron",
        "Squirrel",
        "Dolphin",
        "Panda",
        "Magpie",
        "Hedgehog",
        "Penguin",
        "Gazelle",
        "Parrot",
        "Beaver",
        "Elk",
    ],
}


def get_alias(project: Project, user_id: int) -> str:
    number = int(salted_hmac("alias", f"{project.pk} {user_id}", algorithm="sha256").hexdigest(), 16)
    quotient, index = divmod(number, len(words := _WORDS[project.language]))
    return f"{words[index]} {1000 + quotient % 9000}"
