"""A served model as the rater of a pairwise study. It sees every item in both orders."""

import re
from contextlib import suppress
from dataclasses import asdict

from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from duologue.accounts.access import Access
from duologue.accounts.locks import lock_project
from duologue.errors import BadInput
from duologue.jobs.runner import JobStopped
from duologue.jobs.services import enqueue_job, retry_job
from duologue.text.personal_data import mask_personal_data
from duologue.text.turns import Utterance
from duologue.tracker import Tracker
from modeling.engine.messages import Message
from modeling.engine.settings import DEFAULT_MAX_TOKENS, Connection, normalize_endpoint
from modeling.jobs import RATE_WITH_MODEL
from modeling.models import Item, ModelRater, ModelRating, Study
from modeling.models.studies import FIRST, SECOND, TIE
from modeling.studies.items import get_usable_items

_PROMPTS = {
    "zh": "{question}\n\n{context}【1】\n{first}\n\n【2】\n{second}\n\n"
    "请只回答一个数字：选【1】答 1，选【2】答 2，难分高下答 0。",
    "en": "{question}\n\n{context}[1]\n{first}\n\n[2]\n{second}\n\nAnswer with one digit only: 1, 2, or 0 for a tie.",
}
_GRADES_BY_DIGIT = {"1": FIRST, "2": SECOND, "0": TIE}


def count_model_requests(study: Study) -> int:
    return 2 * get_usable_items(study).filter(expected_grade=None).count()


@transaction.atomic
def add_model_rater(
    *, access: Access, study: Study, endpoint: str, name: str, connection: Connection, max_tokens: int | None = None
) -> ModelRater:
    """Adding a model again resumes its job, if that has stopped."""
    if not study.is_pairwise:
        raise BadInput(_("A model can rate only a pairwise study."))
    if not (endpoint and name):
        raise BadInput(Message.INCOMPLETE_ENDPOINT)
    identity = {"endpoint": normalize_endpoint(endpoint), "name": name, "max_tokens": max_tokens or DEFAULT_MAX_TOKENS}
    lock_project(study.project_id)
    if rater := study.model_raters.filter(**identity).first():
        rater.connection = asdict(connection)
        rater.save(update_fields=["connection"])
        retry_job(rater.job)
        return rater
    job = enqueue_job(RATE_WITH_MODEL, project=access.project, user=access.user)
    return study.model_raters.create(job=job, connection=asdict(connection), **identity)


def _format_utterances(utterances: list[Utterance]) -> str:
    return "\n".join(f"{row['speaker']}: {mask_personal_data(row['text'])}" for row in utterances)


def build_rating_prompt(study: Study, item: Item, is_swapped: bool) -> str:
    first, second = item.utterances, item.second_utterances or []
    first, second = (second, first) if is_swapped else (first, second)
    shared_count = len(first) - 1 if study.kind == Study.Kind.REPLY_PAIRS else 0
    return _PROMPTS[study.language].format(
        question=(study.questions or [""])[item.question or 0],
        context=_format_utterances(first[:shared_count]) + "\n\n" if shared_count else "",
        first=_format_utterances(first[shared_count:]),
        second=_format_utterances(second[shared_count:]),
    )


def parse_choice(answer: str) -> int | None:
    """The choice of the first line, or else of the last, if that line names exactly one."""
    lines = answer.strip().splitlines()
    for line in lines[:1] + lines[-1:]:
        if len(numbers := set(re.findall(r"[0-9]+", line))) == 1:
            return _GRADES_BY_DIGIT.get(numbers.pop())
    return None


def collect_model_ratings(rater: ModelRater, tracker: Tracker) -> None:
    from modeling.engine.client import ModelClient

    study = rater.study
    answered = set(rater.ratings.values_list("item", "is_swapped"))
    items = get_usable_items(study).filter(expected_grade=None).order_by("id")
    requests = [
        (item, is_swapped) for item in items for is_swapped in (False, True) if (item.pk, is_swapped) not in answered
    ]
    client = ModelClient(rater.endpoint, rater.name, Connection(**rater.connection), rater.max_tokens)
    completions = client.iter_completions([build_rating_prompt(study, *request) for request in requests])
    for done_count, (index, completion) in enumerate(completions, len(answered) + 1):
        item, is_swapped = requests[index]
        # Not in the tracker's transaction: an answer that is paid for is kept, even if the job was cancelled.
        with suppress(IntegrityError):  # the item was withdrawn
            ModelRating.objects.create(
                rater=rater,
                item=item,
                is_swapped=is_swapped,
                grade=parse_choice(completion.text) if completion.status == "complete" else None,
                token_count=completion.prompt_tokens + completion.completion_tokens,
            )
        try:
            tracker.report(gettext_noop("Rating"), done_count, len(answered) + len(requests))
        except JobStopped as error:
            client.stop(error)
