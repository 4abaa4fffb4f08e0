from datetime import timedelta
from typing import Any

from django.db import migrations

_REASON_CODES = {
    label: code
    for code, labels in {
        "unnatural": ["Unnatural", "不自然"],
        "abrupt_change": ["Abrupt change of subject", "话题转换生硬"],
        "scenario_not_played": ["Scenario not played", "没有演出场景"],
        "no_real_mention": ["No real mention", "没有真正提到文章"],
        "copied": ["Copied", "照抄"],
        "perfunctory": ["Perfunctory", "敷衍"],
    }.items()
    for label in labels
}


def update_rows(apps: Any, schema_editor: Any) -> None:
    entries = apps.get_model("accounts", "AuditEntry").objects.order_by("id")
    for link in apps.get_model("accounts", "SignInLink").objects.exclude(user=None).select_related("user"):
        if link.user.last_login and link.user.last_login > link.expires_at - timedelta(days=7):
            link.delete()  # they have signed in since, and may have changed their password
            continue
        user_entries = entries.filter(subject=link.user.username)
        # Without a later link, it is the one issued when the account was added.
        entry = user_entries.filter(action="link").last() or user_entries.filter(action="person").first()
        link.issuer_id = entry and entry.actor_id
        link.save(update_fields=["issuer"])
    # The flag never restricted a site admin's access.
    apps.get_model("accounts", "Membership").objects.filter(user__is_site_admin=True).update(suspended=False)
    for entry in entries.filter(action="verdict").iterator():
        if reasons := entry.details.get("reasons"):  # they were stored in the reviewer's language
            entry.details["reasons"] = [_REASON_CODES.get(reason, reason) for reason in reasons]
            entry.save(update_fields=["details"])


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_link_issuer")]

    operations = [migrations.RunPython(update_rows, migrations.RunPython.noop)]
