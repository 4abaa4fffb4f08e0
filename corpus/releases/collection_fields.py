"""Adds to a release's records how each dialogue was collected: protocol, goal, answers and writers."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import orjson

from corpus.models import Dialogue, ProtocolVersion, Questionnaire, Revision
from corpus.releases.contents import ReleaseEntry
from corpus.releases.metadata import mask_value
from duologue.database import InArray
from duologue.text.turns import HUMAN, WRITERS


class CollectionFieldLoader:
    def __init__(self) -> None:
        self._get_protocol = cache(lambda pk: ProtocolVersion.objects.get(pk=pk).value.to_public_dict())
        self._protocol_counts: Counter[int] = Counter()
        self._writer_counts = Counter(dict.fromkeys(WRITERS, 0))
        self._preference_count = 0

    def add_fields(
        self,
        entries: Sequence[ReleaseEntry],
        records: Sequence[dict[str, Any]],
        get_masked_texts: Callable[[int], Sequence[str]],
    ) -> None:
        """`get_masked_texts` takes a revision's id."""
        pairs = list(zip(entries, records, strict=True))
        self._add_writers({entry.revision_id: record for entry, record in pairs}, get_masked_texts)
        self._writer_counts[HUMAN] += sum(entry.utterance_count for entry in entries)
        pairs_by_dialogue = {pair[0].dialogue_id: pair for pair in pairs}
        dialogues = Dialogue.objects.filter(InArray("id", list(pairs_by_dialogue)), protocol__isnull=False)
        rows = list(dialogues.values_list("id", "protocol", "goal"))
        for dialogue_id, protocol_id, goal in rows:
            record = pairs_by_dialogue[dialogue_id][1]
            record["protocol"] = self._get_protocol(protocol_id)
            if goal and record["article"]["text"]:  # it may quote the article
                record["goal"] = goal
            self._protocol_counts[protocol_id] += 1
        questionnaires = Questionnaire.objects.filter(dialogue__in=[row[0] for row in rows]).order_by("speaker")
        for dialogue_id, answers in questionnaires.values_list("dialogue", "answers"):
            entry, record = pairs_by_dialogue[dialogue_id]
            for answer in answers:
                value = answer["value"]
                value = mask_value(value, get_masked_texts(entry.revision_id)) if answer["kind"] == "text" else value
                fields = {name: answer[name] for name in ("speaker", "question", "kind")}
                record.setdefault("answers", []).append(fields | {"value": value})

    def _add_writers(
        self, records_by_revision: dict[int, dict[str, Any]], get_masked_texts: Callable[[int], Sequence[str]]
    ) -> None:
        revisions = Revision.objects.filter(InArray("id", list(records_by_revision)), writer_counts__isnull=False)
        for revision_id, composition in revisions.values_list("id", "composition"):
            for index, values in enumerate(composition or ()):
                utterance = records_by_revision[revision_id]["utterances"][index]
                utterance["written_by"] = values.get("written_by", HUMAN)
                self._writer_counts[HUMAN] -= 1
                self._writer_counts[utterance["written_by"]] += 1
                if "rejected_text" in values:
                    utterance["rejected_text"] = mask_value(values["rejected_text"], get_masked_texts(revision_id))
                    self._preference_count += 1

    def summarize(self) -> dict[str, Any]:
        """The manifest's fields. Protocols that differ only in what is not published count as one."""
        counts: Counter[bytes] = Counter()
        for protocol_id, count in sorted(self._protocol_counts.items()):
            counts[orjson.dumps(self._get_protocol(protocol_id))] += count
        return {
            "protocols": [{"protocol": orjson.loads(data), "dialogues": count} for data, count in counts.items()],
            "written_by": dict(self._writer_counts),
            "preference_pairs": self._preference_count,
        }
