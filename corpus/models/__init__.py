from corpus.models.articles import Article, ArticleSettings, ImportedCorpus, Upload
from corpus.models.dialogues import Authorship, Batch, Dialogue, Questionnaire, Revision, Sketch
from corpus.models.grounding import AutomaticGrounding, CitationLabels, CitationSource
from corpus.models.imports import Correction, Import
from corpus.models.protocols import ArticleRestriction, ProtocolVersion
from corpus.models.provenance import ExternalAuthor, ExternalAuthorship, Reservation
from corpus.models.releases import ArticleCounts, DatasetCard, PendingRelease, Release, Split, SplitAssignment
from corpus.models.review import Flag, Verdict, Waiver
from corpus.models.search import Posting, Segment
from corpus.models.subsets import Subset, Tag

__all__ = [
    "Article",
    "ArticleCounts",
    "ArticleRestriction",
    "ArticleSettings",
    "Authorship",
    "AutomaticGrounding",
    "Batch",
    "CitationLabels",
    "CitationSource",
    "Correction",
    "DatasetCard",
    "Dialogue",
    "ExternalAuthor",
    "ExternalAuthorship",
    "Flag",
    "Import",
    "ImportedCorpus",
    "PendingRelease",
    "Posting",
    "ProtocolVersion",
    "Questionnaire",
    "Release",
    "Reservation",
    "Revision",
    "Segment",
    "Sketch",
    "Split",
    "SplitAssignment",
    "Subset",
    "Tag",
    "Upload",
    "Verdict",
    "Waiver",
]
