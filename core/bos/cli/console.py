"""Keeps standard output for results, and everything else on standard error."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

import click

from bos.cli.output import print_warnings
from bos.core import BosError, ConfigError, Finding, printable

_held: list[list[str]] = []


def progress(text: str, *, end: str = "\n") -> None:
    line = click.style(printable(text), dim=True) + end
    if _held:
        _held[-1].append(line)
    else:
        click.echo(line, nl=False, err=True)


@contextmanager
def progress_held() -> Iterator[None]:
    """While a question is open, a line about another call could be taken for the one in question."""
    _held.append([])
    try:
        yield
    finally:
        click.echo("".join(_held.pop()), nl=False, err=True)


def require_consent(question: str) -> None:
    if not sys.stdin.isatty():
        raise ConfigError(f"{question} There is nobody to ask, so nothing was changed. Add --yes.")
    if not click.confirm(printable(question), err=True):
        raise BosError("Nothing was changed.")


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_warnings([Finding(record.getMessage())])


def show_warnings() -> None:
    logging.basicConfig(handlers=[_WarningHandler(logging.WARNING)])


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """The real standard output. Meanwhile, whatever extensions and their child processes print goes to stderr."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding="utf-8", errors="replace") as out, redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        try:
            yield out
        finally:
            os.dup2(out.fileno(), 1)
