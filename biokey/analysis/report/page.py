"""Tables and the page around them. A block is a string of HTML in which all text is escaped."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill

from biokey.text import printable

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff;
       max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
p { margin: .3rem 0 }
h1 { overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccd }
figure { margin: 1.75rem 0; overflow-x: auto }
figcaption { font-weight: 600; margin-bottom: .4rem }
figure p { max-width: 50rem; color: #4a5263; font-size: 14px }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .3rem 1.25rem; max-width: 60rem }
dt { font-weight: 600 }
dd { margin: 0 }
@media (max-width: 40rem) { dl { display: block } dd { margin-bottom: .5rem } }
svg { max-width: 100%; min-width: 30rem; height: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .45rem; text-align: right }
th { border-bottom: 1px solid #1c2330; vertical-align: bottom }
td { white-space: nowrap }
tbody tr:nth-child(even) { background: #f3f5f8 }
.text { text-align: left }
"""
_TERMINAL_WIDTH = 100
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

# What every report on features or hash vectors rests on.
SHARED_TERMS = {
    "writing": "What is written, such as a signature or a word. A sample is one recording of it.",
    "feature": "One number measured from a sample, such as how long it took. A profile is a set of "
    "features, and n1 is its first.",
    "hash value": "Enrollment divides each feature's scale into intervals that fit the writer. A "
    "feature's hash value is the number of the interval that a sample falls in.",
}


def caveats(trained_on_corpus: bool, left_out: Iterable[str]) -> list[str]:
    """What a reader must know before trusting figures from a corpus."""
    flattered = ["The profile was trained on a corpus of this name, so these figures flatter it."]
    return flattered * trained_on_corpus + [f"Left out: {line}." for line in left_out]


def _html(text: str) -> str:
    return escape(printable(text))


def _cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if isinstance(value, float) else printable(str(value))


@dataclass(frozen=True)
class Table:
    """Floats get four decimals and None is blank. Columns of figures align right.

    `reading` says how to read the table on a page: what its columns mean, and which way is good.
    """

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    reading: str = ""

    def _layout(self) -> tuple[list[list[str]], list[bool]]:
        cells = [[_cell(value) for value in row] for row in (self.header, *self.rows)]
        words = [
            any(cell[:1].isalpha() for cell in column[1:]) for column in zip(*cells, strict=True)
        ]
        return cells, words

    def text(self) -> str:
        cells, words = self._layout()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = (
            "  ".join(
                cell.ljust(width) if word else cell.rjust(width)
                for cell, width, word in zip(row, widths, words, strict=True)
            ).rstrip()
            for row in cells
        )
        return "\n".join([printable(self.caption), *lines])

    def html(self) -> str:
        (header, *rows), words = self._layout()
        styles = [' class="text"' if word else "" for word in words]

        def line(row: list[str], tag: str) -> str:
            pairs = zip(row, styles, strict=True)
            return f"<tr>{''.join(f'<{tag}{s}>{escape(cell)}</{tag}>' for cell, s in pairs)}</tr>\n"

        body = "".join(line(row, "td") for row in rows)
        table = f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"
        return figure(self.caption, table, self.reading)


def text_page(
    notes: Iterable[str], tables: Iterable[Table], meanings: Mapping[str, str] | None = None
) -> str:
    """A report for the terminal: its notes, a glossary if it has one, and its tables."""
    lines = (f"{term}: {text}" for term, text in (meanings or {}).items())
    glossary = "\n".join(fill(line, _TERMINAL_WIDTH, subsequent_indent="  ") for line in lines)
    parts = ["\n".join(map(printable, notes)), glossary, *(table.text() for table in tables)]
    return "\n\n".join(filter(None, parts))


def figure(caption: str, block: str, reading: str = "") -> str:
    explained = paragraph(reading) if reading else ""
    return f"<figure><figcaption>{_html(caption)}</figcaption>{explained}{block}</figure>"


def terms(meanings: Mapping[str, str]) -> str:
    """A page's own glossary."""
    rows = (f"<dt>{_html(term)}</dt><dd>{_html(text)}</dd>" for term, text in meanings.items())
    return f"{heading('Terms')}<dl>{''.join(rows)}</dl>"


def heading(text: str) -> str:
    return f"<h2>{_html(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{_html(text)}</p>"


def page(title: str, blocks: Iterable[str]) -> str:
    """One HTML document that runs no script and loads nothing."""
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{_html(title)}</title><style>{_STYLE}</style></head>",
        f"<body><h1>{_html(title)}</h1>",
        *blocks,
        "</body></html>\n",
    ]
    return "\n".join(lines)
