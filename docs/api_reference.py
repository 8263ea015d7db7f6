"""Every public name, with its signature and docstring."""

import ast
import importlib
import inspect
from pathlib import Path

from bos.core import ExtensionPoint

PACKAGES = ["bos.core", "bos.config", "bos.sdk", "bos.gateway", "bos.cli", "bos.testing"]


def reference(table):
    yield (
        "These names, `bos.posix`, and each extension's `contract` module are public. Anything else, and any name that "
        "starts with `_`, may change."
    )
    for package in map(importlib.import_module, PACKAGES):
        yield from [f"## `{package.__name__}`", package.__doc__]
        yield table(["Name", ""], (row(package, name) for name in package.__all__))


def row(package, name):
    """From the source, where annotations read the same on every version of Python."""
    statement, following = definition(package, name)
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        arguments = ast.unparse(statement.args).replace("'", "")
        prefix = "async " * isinstance(statement, ast.AsyncFunctionDef)
        return f"`{prefix}{name}({arguments})`", summary(ast.get_docstring(statement))
    if isinstance(statement, ast.ClassDef):
        return f"`class {name}`", summary(ast.get_docstring(statement))
    if isinstance(value := getattr(package, name), ExtensionPoint):
        return f"`{name}`", value.description
    has_docstring = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
    return f"`{name}`", summary(following.value.value) if has_docstring else f"`{ast.unparse(statement.value)}`"


def definition(module, name):
    body = ast.parse(Path(inspect.getfile(module)).read_text(encoding="utf-8")).body
    for statement, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(statement, ast.ImportFrom) and name in (each.name for each in statement.names):
            return definition(importlib.import_module(statement.module), name)
        targets = getattr(statement, "targets", [getattr(statement, "target", statement)])
        if any(name in (getattr(each, "id", None), getattr(each, "name", None)) for each in targets):
            return statement, following
    return definition(inspect.getmodule(getattr(module, name)), name)  # one that is imported on first use


def summary(docstring):
    return (docstring or "").partition("\n\n")[0]
