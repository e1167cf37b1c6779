"""Reading a report back, as a browser's parser would."""

import base64
import csv
import gzip
import io
import json
from html.parser import HTMLParser

from click.testing import CliRunner

from fxsim.cli.main import main


def command(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


class Page(HTMLParser):
    """`text` is what shows, `figures` and `exports` are by name, and `tags` has each element's attributes."""

    def __init__(self, source):
        super().__init__()
        self.text, self.figures, self.exports, self.tags = "", {}, {}, []
        self.menus = {}  # all of each chart's figures
        self._name = self._inside = None
        self.feed(source if isinstance(source, str) else source.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.append((tag, attrs))
        self._name = attrs.get("data-name", self._name)
        self._inside = attrs.get("type", tag)
        if "download" in attrs:
            text = base64.b64decode(attrs["href"].partition(",")[2]).decode("utf-8-sig")
            self.exports[attrs["download"]] = list(csv.DictReader(io.StringIO(text, newline="")))

    def handle_data(self, data):
        if self._inside == "application/gzip":
            self.menus[self._name] = json.loads(gzip.decompress(base64.b64decode(data)))["figures"]
            self.figures[self._name] = self.menus[self._name][0]
        elif self._inside not in ("script", "style", "title"):
            self.text += data

    def handle_endtag(self, tag):
        self._inside = None


def trace(figure, name):
    return next(each for each in figure.data if each.name.startswith(name))
