"""Submits a rendered form as a browser does, so that a test can keep a page open while something else changes."""

from html.parser import HTMLParser


class _FormParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.forms = []
        self._textarea_name = None
        self._select_name = None

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name = attributes.get("name")
        if tag == "form":
            self.forms.append((attributes.get("action"), {}))
        elif tag == "input" and name and attributes.get("type") != "file":
            values = self.forms[-1][1].setdefault(name, [])
            if attributes.get("type") != "checkbox" or "checked" in attributes:
                values.append(attributes.get("value", "on" if "checked" in attributes else ""))
        elif tag == "textarea":
            self._textarea_name = name
            self.forms[-1][1][name] = [""]
        elif tag == "select":
            self._select_name = name
        elif tag == "option" and self._select_name:
            values = self.forms[-1][1]
            if "selected" in attributes or self._select_name not in values:
                values[self._select_name] = [attributes["value"]]

    def handle_data(self, data):
        if self._textarea_name:
            self.forms[-1][1][self._textarea_name][0] += data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._textarea_name = None
        if tag == "select":
            self._select_name = None


class RenderedForm:
    """The first form in `response` that has the field `selector`, or whose action ends with it."""

    def __init__(self, response, selector):
        parser = _FormParser()
        parser.feed(response.text)
        action, self.values = next(
            (action, values)
            for action, values in parser.forms
            if selector in values or (action or "").endswith(selector)
        )
        self._url = action or response.wsgi_request.get_full_path()
        self._client = response.client

    def submit(self, *, follow=False, **edits):
        return self._client.post(self._url, self.values | edits, follow=follow)
