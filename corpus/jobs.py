from django.utils.translation import gettext_lazy as _

from duologue.jobs.kinds import register_job_kind

IMPORT_ARTICLES = register_job_kind("corpus", "import_articles", _("Article import"), preview_route="corpus:preview")
IMPORT_CORPUS = register_job_kind("corpus", "import_corpus", _("Corpus import"), preview_route="corpus:preview_corpus")
PREVIEW_FILTER = register_job_kind("corpus", "preview_filter", _("Preview of new filter settings"))
APPLY_FILTER = register_job_kind("corpus", "apply_filter", _("Filtering again"))
GUESS_AGAIN = register_job_kind("corpus", "guess_again", _("Guessing held articles again"))
COUNT_DIALOGUES = register_job_kind("corpus", "count_dialogues", _("Counting for the report"), is_listed=False)
INDEX_TEXTS = register_job_kind("corpus", "index_texts", _("Indexing texts for search"), is_listed=False)
CREATE_RELEASE = register_job_kind("corpus", "create_release", _("Release"), section="corpus:releases")
UNDO_IMPORT = register_job_kind("corpus", "undo_import", _("Undoing an import"))
DECIDE_ARTICLES = register_job_kind("corpus", "decide_articles", _("Decision on articles"))
GROUND_DIALOGUES = register_job_kind("corpus", "ground_dialogues", _("Finding citations"), is_listed=False)
EXPORT_DIALOGUES = register_job_kind("corpus", "export_dialogues", _("Export of dialogues"), section="corpus:dialogues")
PUBLISH_RELEASE = register_job_kind("corpus", "publish_release", _("Publishing"), section="corpus:releases")
