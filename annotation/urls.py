from django.urls import path

from annotation.views import administration, citations, deliveries, progress, quality, review, rework, work

app_name = "annotation"
urlpatterns = [
    path("work/", work.show_lobby, name="work"),
    path("guidelines/", work.show_guidelines, name="guidelines"),
    path("rooms/<id:room_id>/", work.show_room, name="room"),
    path("rooms/", administration.list_rooms, name="rooms"),
    path("rooms/<id:room_id>/close/", administration.close_live_room, name="close_room"),
    path("settings/rules/", administration.edit_rules, name="rules"),
    path("settings/guidelines/", administration.edit_guidelines, name="edit_guidelines"),
    path("review/", review.review_next_dialogue, name="review"),
    path("dialogues/<id:dialogue_id>/", review.show_dialogue, name="dialogue"),
    path("dialogues/<id:dialogue_id>/reopen/", review.reopen_dialogue, name="reopen"),
    path("dialogues/<id:dialogue_id>/mask/", review.mask_text, name="mask"),
    path("dialogues/<id:dialogue_id>/citations/", citations.save_citations, name="citations"),
    path("deliveries/import/<id:upload_id>/", deliveries.preview_delivery, name="preview_delivery"),
    path("flags/<id:flag_id>/clear/", review.clear_flag, name="clear_flag"),
    path("articles/<id:article_id>/withdraw/", review.withdraw_or_restore_article, name="withdraw"),
    path("dialogues/<id:dialogue_id>/rework/", rework.rework_dialogue, name="rework"),
    path("dialogues/<id:dialogue_id>/reassign/", rework.reassign_dialogue, name="reassign"),
    path("review/quality/", quality.show_quality, name="quality"),
    path("review/batches/<id:batch_id>/", quality.show_batch, name="batch"),
    path("settings/review/", quality.edit_review_settings, name="review_settings"),
    path("deliveries/import/", deliveries.upload_delivery, name="deliveries"),
    path("deliveries/<id:job_id>/failures.csv", deliveries.download_failures, name="failures"),
    path("deliveries/returned.csv", deliveries.download_returned_dialogues, name="returned"),
    path("annotators/", progress.list_annotators, name="annotators"),
    path("annotators/<id:user_id>/", progress.show_annotator, name="annotator"),
    path("annotators/<id:user_id>/reopen/", progress.reopen_work, name="reopen_work"),
    path("statement/", progress.show_statement, name="statement"),
]
