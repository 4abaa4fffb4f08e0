from django import forms
from django.utils.translation import gettext_lazy as _

from duologue.files.sources import ENCODING_CHOICES


def build_encoding_field() -> forms.ChoiceField:
    return forms.ChoiceField(label=_("Encoding"), choices=[("", _("Automatic")), *ENCODING_CHOICES], required=False)
