"""Gives a revised document the id of its earlier edition, and finds the passages that it supersedes."""

from collections.abc import Mapping, Sequence
from itertools import batched

from corpus.articles.corrections import StoredArticle
from corpus.articles.parsing import Candidate
from corpus.models import Article

_BATCH_SIZE = 500


class EditionLinker:
    """Two documents are editions of one if a passage has the same title and text in both."""

    def __init__(self) -> None:
        self._earlier_ids: dict[str, str] = {}
        self._stored_ids: set[str] = set()
        self._ids_by_text_digest: dict[int, str] = {}
        self._read_ids: set[str] = set()
        self._read_digests: set[int] = set()
        self._passage_count = 0

    def add_passages(self, candidates: Sequence[Candidate], stored: Mapping[int, StoredArticle]) -> None:
        """`stored` maps the digests of `candidates` to their rows."""
        for candidate in candidates:
            if not candidate.document_id:
                continue
            self._passage_count += 1
            self._read_ids.add(candidate.document_id)
            self._read_digests.add(candidate.digest)
            first_id = self._ids_by_text_digest.setdefault(candidate.text_digest, candidate.document_id)
            self._link_documents(candidate.document_id, first_id)
            if (row := stored.get(candidate.digest)) and row.document_id:
                self._stored_ids.add(row.document_id)
                self._link_documents(candidate.document_id, row.document_id)

    def _link_documents(self, *document_ids: str) -> None:
        new_id, earlier_id = sorted(map(self._find_root_id, document_ids), key=self._stored_ids.__contains__)
        if new_id != earlier_id and new_id not in self._stored_ids:
            self._earlier_ids[new_id] = earlier_id

    def _find_root_id(self, document_id: str) -> str:
        while document_id in self._earlier_ids:
            document_id = self._earlier_ids[document_id]
        return document_id

    def resolve_document_id(self, document_id: str | None) -> str | None:
        """Call it after the last `add_passages`."""
        return document_id and self._find_root_id(document_id)

    def find_superseded_changes(self, project_id: int) -> dict[int, bool]:
        """Maps stored passages to their new `superseded`, which is False where an earlier edition is read again."""
        changes = {}
        for document_ids in batched(self._stored_ids | self._read_ids, _BATCH_SIZE):
            passages = Article.objects.filter(project=project_id, document_id__in=document_ids)
            for article_id, digest, was_superseded in passages.values_list("id", "digest", "superseded"):
                if (is_superseded := digest not in self._read_digests) != was_superseded:
                    changes[article_id] = is_superseded
        return changes

    def summarize(self) -> dict[str, int]:
        return {"split_documents": len(self._read_ids), "passages": self._passage_count} if self._read_ids else {}
