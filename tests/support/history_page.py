"""Reading a `report.html` that has the charts of a history."""

import json
from html.parser import HTMLParser


class HistoryPage(HTMLParser):
    """The page's text, its links, the rows of each section's table, and the charts' data."""

    def __init__(self, folder):
        super().__init__()
        self.html = (folder / "report.html").read_text(encoding="utf-8")
        self.text = ""
        self.tone = None  # of the banner
        self.links = []
        self.data = {"charts": []}
        self._tables = {}
        self._section = None
        self._element = None
        self._is_in_cell = False
        self.feed(self.html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self._element = attributes.get("id", tag)
        if tag == "section":
            self._section = attributes.get("id")
        elif attributes.get("class", "").startswith("box "):
            self.tone = attributes["class"].removeprefix("box ")
        elif tag == "a":
            self.links.append(attributes["href"])
        elif tag == "tr":
            self._tables.setdefault(self._section, []).append([])
        elif tag in ("td", "th"):
            self._tables[self._section][-1].append("")
            self._is_in_cell = True

    def handle_endtag(self, tag):
        self._element = None
        if tag in ("td", "th"):
            self._is_in_cell = False

    def handle_data(self, data):
        if self._element == "chart-data":
            self.data = json.loads(data)
        elif self._element not in ("script", "style"):
            self.text += data
        if self._is_in_cell:
            self._tables[self._section][-1][-1] += data

    def rows(self, section):
        columns, *rows = self._tables.get(section, [[]])
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def chart(self, name):
        """A benchmark's first chart, which is in its own unit."""
        return next(chart for chart in self.data["charts"] if chart["name"] == name)

    def changes(self, name):
        """What was new, by run."""
        return {run: self.data["changes"][text] for run, text in self.chart(name)["changes"]}
