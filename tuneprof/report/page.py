"""The frame and the tables that every HTML page has."""

from __future__ import annotations

import html
from collections.abc import Collection, Iterable, Sequence

from tuneprof import __version__, times
from tuneprof.legible import each_visible, visible

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60em; margin: 2em auto; }
body { padding: 0 1em; color: #1f2328; background: #fff }
h1 { font-size: 1.5em; margin-bottom: 0 } h2 { font-size: 1.1em; margin-top: 1.6em }
small { color: #57606a } svg { max-width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; font-size: .9em }
th, td { text-align: left; vertical-align: top; padding: .3em .6em }
tr { border-bottom: 1px solid #d0d7de; break-inside: avoid } h2 { break-after: avoid }
td { overflow-wrap: break-word; max-width: 24em }
"""


def escape(text: str) -> str:
    return html.escape(visible(text))


def table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], styled: Collection[str] = ()
) -> str:
    return table_of_columns(title, header, zip(*rows), styled)


def table_of_columns(
    title: str, header: Iterable[str], columns: Iterable[Sequence[str]], styled: Collection[str]
) -> str:
    """Make a table, unless it has no rows. A text that is in `styled` has itself as its class."""
    rows = zip(*(_marked_up(column, styled) for column in columns))
    body = "</td></tr>\n<tr><td>".join(map("</td><td>".join, rows))
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    top = f"<h2>{escape(title)}</h2>\n<table><thead><tr>{head}</tr></thead>"
    return body and f"{top}\n<tr><td>{body}</td></tr>\n</table>"


def _marked_up(column: Sequence[str], styled: Collection[str]) -> Iterable[str]:
    texts = set(column)
    # No visible text has a NUL, so a whole column can be escaped in one call.
    plain, escaped = "\0".join(texts), html.escape("\0".join(each_visible(texts)))
    changed = dict(zip(texts, escaped.split("\0"))) if escaped != plain else {}
    changed |= {text: f'<span class="{text}">{text}</span>' for text in texts.intersection(styled)}
    return map(changed.get, column, column) if changed else column


def page(title: str, host: str, lead: str, parts: Iterable[str], style: str) -> str:
    made = f"{host}; made {times.local(times.now())} by tuneprof {__version__}"
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title><style>{_STYLE}{style}</style></head><body>",
            f"<h1>{escape(title)}</h1><small>{escape(made)}</small><p>{escape(lead)}</p>",
            *parts,
            "</body></html>\n",
        ]
    )
