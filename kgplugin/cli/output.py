"""Prints reports and rows as a table, JSON or CSV."""

import csv
import json
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import click
from rich.cells import cell_len

from kgplugin import Report, Rows, Workspace
from kgplugin.cli.trees import as_tree
from kgplugin_connectors.tables.link_file import as_text

_MOST_LISTED = 14
_MOST_PADDED, _MOST_DRAWN = 70, 20
_NAMESPACE = re.compile(r"^\w+://\S*[/#](?=[^\s/#])")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def show(result: Report | Rows, style: str, workspace: Workspace, explain: bool = False) -> None:
    if isinstance(result, Rows) and result.query:
        lines: Iterator[str] = map(_text, [*result.query.split("\n"), ""])
        click.echo("\n".join(lines), err=style != "table")
    if style == "json":
        click.echo(
            json.dumps(result, ensure_ascii=False, indent=None if isinstance(result, Rows) else 2)
        )
    elif style == "csv":
        rows = result if isinstance(result, Rows) else Rows([result], list(result))
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(as_text, rows.columns))
        writer.writerows([_csv_cell(row[name]) for name in rows.columns] for row in rows)
    else:
        lines = (
            table(result, workspace, explain)
            if isinstance(result, Rows)
            else report(result, workspace)
        )
        click.echo("\n".join(lines))
    if isinstance(result, Rows):
        for note in [*result.notes, *([f"Model: {result.model}"] if result.model else [])]:
            click.echo(note, err=True)


def _csv_cell(value: Any) -> str:
    if isinstance(value, str):
        return as_text(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _text(value: Any) -> str:
    """Control characters from the graph are spelt out, so that they cannot drive the terminal."""
    match value:
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.4g}" if abs(value) < 1000 else f"{value:.1f}"
        case list():
            return ", ".join(map(_text, value))
        case dict():
            return ", ".join(f"{_text(key)} {_text(item)}" for key, item in value.items())
    return "" if value is None else _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(value))


def _aligned(cells: list[list[str]]) -> Iterator[str]:
    widths = [min(_MOST_PADDED, max(map(cell_len, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        yield "  ".join(padded).rstrip()


def table(rows: Rows, workspace: Workspace, explain: bool = False) -> Iterator[str]:
    """An entity whose id does not show its name has the name beside it."""
    columns = [name for name in rows.columns if name not in ("_evidence", "explanation")]
    edges: list[list[dict[str, Any]]] = [
        row.get("_evidence", []) if explain or row.get("_predicted") else [] for row in rows
    ]
    shown = [*rows, *(edge for evidence in edges for edge in evidence)]
    texts = {value for row in shown for value in row.values() if isinstance(value, str)}
    names = (
        workspace.names(list(texts))
        if rows.columns[0] not in ("model", "stage", "shape", "run", "kind", "metric")
        and workspace.has_graph
        else {}
    )

    def cell(value: Any) -> str:
        if (
            isinstance(value, str)
            and (name := names.get(value))
            and _bare(name) not in _bare(value)
        ):
            return _text(f"{value} ({name})")
        return _text(value)

    def exact(name: str, value: Any) -> str:
        # Scores are rounded for reading; the user's own numbers are not.
        return (
            repr(value)
            if isinstance(value, float) and "_score" in rows.columns and name != "_score"
            else cell(value)
        )

    header, *lines = _aligned(
        [[*map(_text, columns)], *([exact(c, row[c]) for c in columns] for row in rows)]
    )
    yield click.style(header, bold=True)
    for row, line, evidence in zip(rows, lines, edges, strict=True):
        yield click.style(line, fg="cyan") if row.get("_predicted") else line
        roots = [row[name] for name in columns if isinstance(row[name], str)]
        for branch, indent, edge in as_tree(evidence[:_MOST_DRAWN], roots):
            status = f"predicted, {_text(edge['score'])}" if edge["predicted"] else "stored"
            status = f"against it: {status}" if edge.get("negated") else status
            head, relation, tail = (
                _NAMESPACE.sub("", cell(edge[part])) for part in ("head", "relation", "tail")
            )
            yield f"  {branch}{head} -[{relation}]-> {tail}  ({status})"
            yield from (f"  {indent}   {line}" for line in _explanation(edge))
        if len(evidence) > _MOST_DRAWN:
            yield f"  and {len(evidence) - _MOST_DRAWN:,} more (see --format json)"
        if "_score" not in row:
            yield from (f"    {line}" for line in _explanation(row))
    if not rows:
        yield "(no rows)"


def _explanation(link: Mapping[str, Any]) -> Iterator[str]:
    if not (explanation := link.get("explanation")):
        return
    if explanation["basis"] != "rules":
        yield explanation["summary"]
    for rule in explanation["rules"]:
        figures = f"confidence {rule['confidence']:.2f}"
        figures += "" if rule["support"] is None else f", support {rule['support']:,}"
        yield f"{_text(rule['rule'])}  ({figures})"
        yield from (f"    {_text(path['text'])}" for path in rule["paths"])
    for peer in explanation["similar"]:
        yield f"{_text(peer['text'])}  (similarity {peer['similarity']:.2f})"


def _bare(text: str) -> str:
    return re.sub(r"%[0-9A-F]{2}|[\W_]", "", text).casefold()


def report(fields: Mapping[str, Any], workspace: Workspace) -> Iterator[str]:
    cells = []
    sections = {name: value for name, value in fields.items() if isinstance(value, Report | Rows)}
    for name, value in fields.items():
        if name in sections or name == "last_sync":
            continue
        if entries := list(_entries(value)) or (["none"] if name == "skipped" else []):
            cells += [
                [name.replace("_", " ") if i == 0 else "", text] for i, text in enumerate(entries)
            ]
    yield from _aligned(cells)
    for name, value in sections.items():
        yield click.style(name.replace("_", " "), bold=True)
        if isinstance(value, Report):  # a step of `run`
            yield from (f"  {line}" for line in report(value, workspace))
            continue
        shown = value[:_MOST_LISTED] if name in ("by_relation", "trials") else value
        yield from (f"  {line}" for line in table(Rows(shown, value.columns), workspace))
        if len(shown) < len(value):
            yield f"  and {len(value) - len(shown):,} more (see --format json, or --report)"


def _entries(value: Any) -> Iterator[str]:
    def figure(item: Any) -> str:
        return f"{item:,}" if type(item) is int else _text(item)

    if isinstance(value, dict):
        items = [f"{_text(key)}: {figure(item)}" for key, item in value.items()]
    else:
        items = [*map(figure, value if isinstance(value, list) else [value])]
    yield from items[:_MOST_LISTED]
    if len(items) > _MOST_LISTED:
        yield f"and {len(items) - _MOST_LISTED:,} more (see --format json)"
