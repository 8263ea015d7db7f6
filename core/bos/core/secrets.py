"""Keeps secrets out of text: the values that an app knows, and the shapes of well-known tokens."""

import functools
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from bos.core.tables import leaves

REDACTED = "[REDACTED]"


_SHORTEST = 8
_SECRET_NAME = re.compile(
    r"(api|access|private|secret|license|signing)[_-]?key|(^|[_-])(key|pass|pat|auth|dsn)$|_pwd$|token$|secret|passw"
    r"|credential|authorization|cookie|webhook",
    re.IGNORECASE,
)
# A setting such as `token_env` holds the name of a secret, or where it is, and not the secret.
_POINTS_TO_A_SECRET = re.compile(r"[_-](env|file|path|dir|variable|sock)$", re.IGNORECASE)
_ONLY_A_VARIABLE = re.compile(r"(?:Bearer )?\$\{?([A-Z_][A-Z0-9_]*)\}?")
# A word, a number, a host, a path, or an address with nothing secret in it.
_ORDINARY = re.compile(
    r"[A-Za-z][a-z]*([ _.@/-][A-Za-z][a-z]*)*|[A-Z_]+|[\d.:-]+|[~.]*/[\w./ -]*|\w+://[\w.:-]+(/[\w.-]{0,15})*"
)
# By a text that each match holds, which is quick to rule out. A first group is kept.
_SHAPES = {
    "sk-": r"(?<![\w-])sk-(?=[\w-]{0,200}\d)(?=[\w-]{0,200}[A-Z]|[0-9a-f]{32})[\w-]{20,}",
    "gh": r"gh[pousr]_[A-Za-z0-9]{30,}",
    "github_pat_": r"github_pat_\w{40,}",
    "glpat-": r"glpat-[\w-]{20,}",
    "xox": r"xox[abeprs]-[\w-]{20,}",
    "IA": r"A[KS]IA[0-9A-Z]{16}\b",
    "AIza": r"AIza[\w-]{35}",
    "gsk_": r"gsk_[A-Za-z0-9]{40,}",
    "nvapi-": r"nvapi-[\w-]{20,}",
    "xai-": r"xai-[A-Za-z0-9]{40,}",
    "hf_": r"hf_[A-Za-z0-9]{34,}",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "pypi-AgE": r"pypi-AgE[\w-]{50,}",
    "k_live_": r"[sr]k_live_[A-Za-z0-9]{20,}",
    ".eyJ": r"(?<![\w-])eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",
    "PRIVATE KEY-----": r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s)[A-Za-z0-9+/=\s]{59,}[A-Za-z0-9+/=]",
    "://": r"(://[^\s:/@]{0,100}:)(?![$<{%\[]|password@)([^\s/@]{6,200})(?=@)",
    **dict.fromkeys(
        ("key=", "Key=", "token="), r"([?&](?:api_?|access_)?(?:[Kk]ey|token)=)(?=[\w.%-]{0,200}\d)[\w.%-]{12,}"
    ),
    **{
        sign: rf"""({sign}["']?)(?=[\w+/-]{{0,200}}\d)(?=[\w+/-]{{0,200}}[a-z])[\w+/-]{{12,}}+=*(?![(.\[])"""
        for sign in ("SECRET=", "TOKEN=", "PASSWORD=", "API_KEY=", "SECRET_KEY=")
    },
}


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _POINTS_TO_A_SECRET.search(name)


def _ends_as_a_secret(name: str) -> bool:
    """What a number's name must do, so that `webhook_port` stays a setting."""
    return is_secret_name(re.split(r"[_-]", name)[-1])


def _is_secret(name: str, value: object) -> bool:
    if isinstance(value, str):
        return is_secret_name(name) and not _ONLY_A_VARIABLE.fullmatch(value)
    return type(value) is int and value >= 1000 and _ends_as_a_secret(name)  # not `sort_key = 1`


def _is_assignment(item: object) -> bool:
    return isinstance(item, str) and item.startswith("--") and "=" in item


def _arguments(items: Sequence[Any], name: str) -> Iterator[tuple[str, Any]]:
    """Each item with its name: that of its option if the list is a command line, as in `--token X`."""
    for before, item in zip([None, *items], items, strict=False):
        option = item.partition("=")[0] if _is_assignment(item) else None if _is_assignment(before) else before
        is_named = isinstance(option, str) and option.startswith("--") and is_secret_name(option)
        yield str(option) if is_named else name, item


def _inside_quotes(value: str) -> list[str]:
    """How JSON, source code or the envfile itself spells it."""
    single = value.replace("\\", "\\\\").replace("'", "\\'")
    return [json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], single]


class Secrets:
    """The secrets that an app knows, and the means to hide them."""

    MAX_LENGTH = 16_384
    """Redact this far past a cut, so that it cannot split a secret."""

    def __init__(self) -> None:
        self.redacting = True
        self.variables: set[str] = set()
        """The environment variables to keep from commands that a model writes."""
        self._values: list[str] = []
        self._assignments: dict[str, set[str]] = {}

    def add(self, values: Iterable[str]) -> None:
        """Short values are skipped: they would match ordinary text."""
        usable = {value.strip() for value in values if len(value.strip()) >= _SHORTEST}
        quoted = {form for value in usable for form in _inside_quotes(value)}
        self._values = sorted({*self._values, *usable, *quoted}, key=len, reverse=True)

    def add_unless_ordinary(self, values: Iterable[str]) -> None:
        """All but words, numbers, paths and plain addresses."""
        self.add(value for value in values if not _ORDINARY.fullmatch(value))

    def add_named(self, table: object, name: str = "") -> None:
        """Every string and integer, at any depth, whose key says that it is a secret."""
        if isinstance(table, Mapping):
            for key, value in table.items():
                self.add_named(value, str(key))
        elif isinstance(table, list):
            for flag, item in _arguments(table, name):
                self.add_named(item.partition("=")[2] if _is_assignment(item) else item, flag)
        elif _is_secret(name, table):
            value = str(table).removeprefix("Bearer ").strip()
            is_ordinary = _ORDINARY.fullmatch(value) and (len(value) < 16 or "/" in value)
            if len(value) >= _SHORTEST and (not is_ordinary or (value.isdecimal() and _ends_as_a_secret(name))):
                self.add([value])
            elif value:  # such as "postgres": hidden only where it follows its name
                self._assignments.setdefault(name, set()).add(value)

    def add_configured(self, tables: Iterable[Mapping[str, Any]], env: Mapping[str, str]) -> None:
        """Also the variables that secret keys name, which must stay hidden before they are first needed."""
        for table in tables:
            self.add_named(table)
            texts = (
                value for names, value in leaves(table) if isinstance(value, str) and is_secret_name(str(names[-1]))
            )
            variables = {found[1] for text in texts if (found := _ONLY_A_VARIABLE.fullmatch(text))}
            self.variables |= variables
            self.add(env[name] for name in variables if name in env)

    def add_environment(self, variables: Mapping[str, str], from_envfile: Mapping[str, str]) -> None:
        """Any value of the envfile counts, whatever its name, unless it is plainly a setting."""
        self.add_named(variables)
        self.add_unless_ordinary(value for name, value in from_envfile.items() if not name.endswith("MODEL"))
        self.add_named({"password": [m[2] for v in from_envfile.values() if (m := re.search(_SHAPES["://"], v))]})
        holds_one = (name for name, value in variables.items() if any(secret in value for secret in self._values))
        self.variables |= {*from_envfile, *filter(is_secret_name, variables), *holds_one}

    def redact_known(self, text: str) -> str:
        """Only the app's own secrets, and even if `redacting` is off."""
        for value in self._values:
            text = text.replace(value, REDACTED)
        return text

    def redact(self, text: str) -> str:
        if self.redacting and len(text) >= _SHORTEST:
            text = self.redact_known(text)
            for pattern in self._patterns(text):
                text = re.sub(pattern, lambda match: (match[1] if match.lastindex else "") + REDACTED, text)
        return text

    def redact_excerpt(self, before: str, excerpt: str, after: str) -> str:
        """`excerpt`, also without its share of a secret that begins or ends in the text around it."""
        if not self.redacting:
            return excerpt
        text, start, end = before + excerpt + after, len(before), len(before) + len(excerpt)
        patterns = [*(re.escape(value) for value in self._values if value in text), *self._patterns(text)]
        spans = [(m.end(1) if m.lastindex else m.start(), m.end()) for p in patterns for m in re.finditer(p, text)]
        first = max((stop for begin, stop in spans if begin < start < stop), default=start)
        last = min((begin for begin, stop in spans if begin < end < stop), default=end)
        if first >= last:
            return REDACTED if excerpt else ""
        return REDACTED * (first > start) + self.redact(text[first:last]) + REDACTED * (last < end)

    def _patterns(self, text: str) -> list[str]:
        """Those that may match. A first group is not part of the secret."""
        return [
            rf"""({re.escape(name)}["']?[ \t]*[=:][ \t]*["']?){re.escape(value)}(?!\w)"""
            for name, values in self._assignments.items()
            if name in text
            for value in values
        ] + [_SHAPES[sign] for sign in filter(text.__contains__, _SHAPES)]

    @contextmanager
    def guarding_logs(self) -> Iterator[None]:
        """Within the block, what BOS and its built-in extensions log is redacted."""
        _install_log_guard()
        _guarding.append(self)
        try:
            yield
        finally:
            _guarding.remove(self)

    def masked_text(self, value: Any, *, known_only: bool = False) -> Any:
        """A copy of JSON with `redact` applied to each string and integer."""
        if isinstance(value, dict):
            return {key: self.masked_text(item, known_only=known_only) for key, item in value.items()}
        if isinstance(value, list):
            return [self.masked_text(item, known_only=known_only) for item in value]
        redact = self.redact_known if known_only else self.redact
        if type(value) is int and redact(str(value)) == REDACTED:
            return REDACTED
        return redact(value) if isinstance(value, str) else value

    def masked(self, value: Any, name: str = "") -> Any:
        """A copy of configuration that is fit to show."""
        if isinstance(value, Mapping):
            # Any header may be a credential, whatever its name.
            return {
                key: self.masked(item, "key" if name.endswith("headers") else str(key)) for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.masked(item, flag) for flag, item in _arguments(value, name)]
        return REDACTED if value != "" and _is_secret(name, value) else self.masked_text(value)


_guarding: list[Secrets] = []


@functools.cache
def _install_log_guard() -> None:
    """A logger's filters do not apply to its children's records, so this goes where all records are made."""
    make_record = logging.getLogRecordFactory()

    def make_redacted(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        for secrets in _guarding if (record.name or "").startswith(("bos", "_bos_local_")) else ():
            record.msg, record.args = secrets.redact(record.getMessage()), ()
        return record

    logging.setLogRecordFactory(make_redacted)
