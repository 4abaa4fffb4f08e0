from django.urls.converters import IntConverter


class IdConverter(IntConverter):
    """An integer that fits in a 64-bit database id."""

    regex = "[0-9]{1,18}"
