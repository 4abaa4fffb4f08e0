from django.apps import AppConfig


class ModelingConfig(AppConfig):
    name = "modeling"

    def ready(self) -> None:
        from corpus.dialogues.withdrawal import dialogues_withdrawn
        from corpus.filters import dialogues_requested, search_requested
        from modeling.studies.blinding import get_blinded_dialogue_ids, is_search_blinded
        from modeling.studies.items import delete_withdrawn_items

        dialogues_withdrawn.connect(delete_withdrawn_items)
        dialogues_requested.connect(get_blinded_dialogue_ids)
        search_requested.connect(is_search_blinded)
