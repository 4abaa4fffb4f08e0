"""Runs review operations in random order, and compares states, counts and pay with a small reference model."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest
from django.db import transaction
from django.db.models import Sum
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from annotation.models import Credit
from annotation.progress.member_stats import compute_annotator_stats
from annotation.review.batches import decide_batch, freeze_batch
from annotation.review.drafts import get_draft
from annotation.rework import editing
from annotation.rework.reopening import reopen_verdict
from corpus.articles.decisions import decide_articles
from corpus.dialogues.queries import get_authored_dialogues
from corpus.dialogues.withdrawal import withdraw_article
from corpus.models import Verdict
from duologue.errors import BadInput
from duologue.tracker import Tracker
from tests.support.data import MARATHON, build_delivery_record, generate_news_text
from tests.support.projects import (
    add_articles,
    create_finished_dialogue,
    create_member,
    deliver_records,
    get_user_access,
    set_review_settings,
    submit_review,
)

MAX_RETURNS = 1
DECISIONS = st.sampled_from(["accept", "return", "return", "return", "discard"])
INDEXES = st.integers(0, 5)


@dataclass
class ModelDialogue:
    number: int
    authors: dict  # by speaker; empty for a delivery
    outcomes: list = field(default_factory=lambda: [None])  # for each revision: None, or (decision, was_read)
    writers: list = field(default_factory=list)  # for each revision
    is_withdrawn: bool = False

    @property
    def review_state(self):
        if self.outcomes[-1] is None:
            return "pending"
        decision, was_read = self.outcomes[-1]
        if decision == "return" and was_read and self.outcomes[:-1].count(("return", True)) >= MAX_RETURNS:
            return "discarded"
        return {"accept": "accepted", "return": "returned", "discard": "discarded"}[decision]

    @property
    def state(self):
        return "withdrawn" if self.is_withdrawn else self.review_state

    def add_revision(self):
        self.outcomes.append(None)
        self.writers.append(list(self.authors.values()))


class ReviewMachine(RuleBasedStateMachine):
    def __init__(self, cast):
        super().__init__()
        self.cast = cast
        self.project = cast.project
        self.admin_access = get_user_access(cast.project, cast.admin)
        self.models = {}
        self.users = []
        self.is_withdrawn = False
        self.step_count = 0
        self.cleanup = ExitStack()
        self.cleanup.enter_context(transaction.atomic())
        self.cleanup.callback(transaction.set_rollback, True)

    def teardown(self):
        self.cleanup.close()

    def create_annotator(self):
        self.users.append(create_member(self.project, f"writer{len(self.users)}", "annotator"))
        return self.users[-1]

    def select_dialogue(self, index, *states):
        """Prefers a dialogue in one of `states`, so that most steps succeed. Otherwise the step must be refused."""
        ids = [pk for pk, model in self.models.items() if model.state in states] or list(self.models)
        dialogue_id = ids[index % len(ids)]
        return self.project.dialogues.get(pk=dialogue_id), self.models[dialogue_id]

    def attempt(self, is_allowed, operation):
        with ExitStack() if is_allowed else pytest.raises(BadInput):
            operation()
        return is_allowed

    def generate_text(self):
        self.step_count += 1
        return generate_news_text("edit", self.step_count, 12)

    @initialize()
    def collect_in_a_room(self):
        users = [self.create_annotator(), self.create_annotator()]
        texts = [utterance["text"] for utterance in build_delivery_record(0)["utterances"]]
        dialogue = create_finished_dialogue(self.project, *users, texts)
        authors = {authorship.speaker: authorship.user for authorship in dialogue.authorships.all()}
        self.models[dialogue.pk] = ModelDialogue(0, authors, writers=[users])

    @precondition(lambda self: not self.is_withdrawn and len(self.models) < 4)
    @rule()
    def deliver(self):
        number = len(self.models)
        (result,) = deliver_records(self.project, [build_delivery_record(number)], "North")
        self.models[result["dialogue"]] = ModelDialogue(number, {}, writers=[[]])

    @rule(index=INDEXES, decision=DECISIONS)
    def judge(self, index, decision):
        dialogue, model = self.select_dialogue(index, "pending")
        if self.attempt(model.state == "pending", lambda: submit_review(self.cast.reviewer, dialogue, decision)):
            model.outcomes[-1] = (decision, True)

    @rule(index=INDEXES)
    def reopen(self, index):
        dialogue, model = self.select_dialogue(index, "accepted", "returned", "discarded")
        is_allowed = model.state not in ("pending", "withdrawn")
        if self.attempt(is_allowed, lambda: reopen_verdict(access=self.admin_access, dialogue=dialogue)):
            model.outcomes[-1] = None

    @rule(index=INDEXES)
    def rework(self, index):
        dialogue, model = self.select_dialogue(index, "returned")

        def edit_and_confirm():
            editing.edit_draft(dialogue=dialogue, user=model.authors["B"], texts={"1": self.generate_text()})
            for author in model.authors.values():
                editing.confirm_draft(dialogue=dialogue, user=author, version=get_draft(dialogue).version)

        if model.authors:
            self.attempt(model.state == "returned", edit_and_confirm)
        else:
            record = build_delivery_record(model.number)
            record["utterances"][1]["text"] = self.generate_text()
            (result,) = deliver_records(self.project, [record], "North")
            assert result["outcome"] == ("revised" if model.state == "returned" else "not_returned")
        if model.state == "returned":
            model.add_revision()

    @rule(speaker=st.sampled_from("AB"))
    def reassign(self, speaker):
        dialogue, model = self.select_dialogue(0)
        assignee = self.create_annotator()
        arguments = {"dialogue": dialogue, "speaker": speaker, "assignee": assignee.memberships.get()}
        if self.attempt(
            model.state == "returned", lambda: editing.reassign_speaker(access=self.admin_access, **arguments)
        ):
            model.authors[speaker] = assignee

    @rule(sample_decision=DECISIONS, decision=st.sampled_from(["accept", "return"]))
    def batch(self, sample_decision, decision):
        arguments = {"actor": self.cast.admin, "tracker": Tracker()}
        try:
            batch = freeze_batch(project=self.project, team_id=None, sample_size=1, seed=0, **arguments)
        except BadInput:
            assert not any(
                model.state == "pending" and not Verdict.objects.filter(revision__dialogue=pk).exists()
                for pk, model in self.models.items()
            )
            return
        for dialogue in batch.dialogues.all():
            model = self.models[dialogue.pk]
            assert model.state == "pending"
            is_sampled = dialogue.revision.pk in batch.sample
            model.outcomes[-1] = (sample_decision if is_sampled else decision, is_sampled)
            if is_sampled:
                submit_review(self.cast.reviewer, dialogue, sample_decision)
        decide_batch(batch=batch, decision=decision, comment="整批", **arguments)

    @rule(is_withdrawn=st.sampled_from([True, False, False]))
    def withdraw_or_restore(self, is_withdrawn):
        article = self.project.articles.get()
        if is_withdrawn:
            withdraw_article(access=self.admin_access, article=article)
        else:
            decide_articles(project=self.project, user=self.cast.admin, categories={article.pk: "sports"})
        self.is_withdrawn = is_withdrawn
        for model in self.models.values():
            model.is_withdrawn = is_withdrawn

    @invariant()
    def check_dialogues(self):
        assert {row[0]: row[1:] for row in self.project.dialogues.values_list("id", "state", "first_pass")} == {
            pk: (model.state, model.outcomes[0] and model.outcomes[0][0] == "accept")
            for pk, model in self.models.items()
        }
        in_force = Verdict.objects.filter(in_force=True).values_list(
            "revision__dialogue", "revision__number", "decision"
        )
        assert sorted(in_force) == [
            (pk, number, outcome[0])
            for pk, model in self.models.items()
            for number, outcome in enumerate(model.outcomes, 1)
            if outcome
        ]
        used_count = sum(model.state not in ("discarded", "withdrawn") for model in self.models.values())
        assert self.project.articles.get().used_slot_count == used_count

    @invariant()
    def check_pay_and_annotator_statistics(self):
        expected_pay = Counter()
        expected_returns = Counter()
        for model in self.models.values():
            if model.review_state == "accepted":
                expected_pay.update([user.pk for user in model.authors.values()] or [None])
            revisions = list(zip(model.outcomes, model.writers, strict=True))
            for outcome, writers in revisions[:-1] if model.review_state == "discarded" else revisions:
                expected_returns.update(writers if outcome and outcome[0] == "return" else [])
        assert Counter(dict(Credit.objects.values_list("user").annotate(Sum("quantity")))) == expected_pay
        memberships = list(self.project.memberships.filter(user__in=self.users).select_related("user"))
        for stats in compute_annotator_stats(self.project, memberships):
            user = stats.membership.user
            states = [model.state for model in self.models.values() if user in model.authors.values()]
            assert (stats.returned, stats.accepted) == (expected_returns[user], states.count("accepted"))
            assert list(get_authored_dialogues(self.project, user).values_list("state", flat=True)) == states


@pytest.mark.parametrize("example_count", [4, pytest.param(40, marks=[pytest.mark.slow, pytest.mark.extended])])
def test_review_operations_in_any_order_match_the_reference_model(cast, example_count):
    add_articles(cast.project, [MARATHON])
    set_review_settings(cast.project, max_returns=MAX_RETURNS)
    run_state_machine_as_test(
        lambda: ReviewMachine(cast), settings=settings(max_examples=example_count, stateful_step_count=25)
    )
