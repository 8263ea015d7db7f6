"""Results on standard output: tables for people, and JSON for programs."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bos.core import Finding, Usage


def printable(text: str) -> str:
    from bos.core import printable  # not at the top: `boscli --version` imports this module, and needs no kernel

    return printable(text)


def print_json(value: object) -> None:
    """For `--json`."""
    click.echo(json.dumps(value, indent=2, default=str))


def print_text(text: str) -> None:
    """A line, with control characters spelt out."""
    click.echo(printable(text))


def heading(text: str) -> None:
    click.secho(f"\n{printable(text)}", bold=True)


def print_table(rows: Iterable[Sequence[object]], header: Sequence[str] = (), indent: str = "") -> None:
    """Aligned columns, with control characters spelt out."""
    cells = [[printable(" ".join(str(cell).split())) for cell in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        click.secho(indent + line, bold=True if header and not number else None)


def print_list(
    rows: Sequence[Any],
    cells: Callable[[Any], Sequence[object]],
    header: Sequence[str],
    *,
    as_json: bool,
    empty: str,
    limit: int | None = None,
) -> None:
    """A JSON array, or a table of each row's `cells`. Standard error gets `empty`, or word that `limit` was reached."""
    if as_json:
        print_json(rows)
    elif not rows:
        click.echo(printable(empty), err=True)
    else:
        print_table(map(cells, rows), header)
        if len(rows) == limit:
            click.echo(f"These are the first {limit:,}. For all, add --limit 0.", err=True)


def narrated(work: Callable[[], Mapping[str, object]], as_json: bool) -> None:
    """Run work that tells what it does. With `--json` that goes to standard error, and what it returns is printed."""
    if not as_json:
        work()
        return
    from bos.cli.console import reserved_stdout

    with reserved_stdout():
        result = work()
    print_json(result)


def print_warnings(findings: Iterable[Finding]) -> None:
    """To standard error."""
    for finding in findings:
        click.echo(f"{click.style('Warning:', fg='yellow')} {printable(finding.message)}", err=True)


def shortened(text: str, width: int) -> str:
    """On one line of at most `width` characters, for a table's cell."""
    line = " ".join(text[: 2 * width].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def near(text: str) -> str:
    """Text with the paths under the current folder made relative."""
    return text.replace(f"{Path.cwd()}{os.sep}", "") if Path.cwd().parent != Path.cwd() else text


def spent(usage: Usage, cost: float | None) -> str:
    tokens = f"{usage.get('prompt_tokens', 0):,} tokens in, {usage.get('completion_tokens', 0):,} out"
    return tokens if cost is None else f"{tokens}, ${cost:.4f}"
