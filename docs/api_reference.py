"""Every public name, with its signature and docstring."""

import ast
import importlib
import inspect
from pathlib import Path

from bos import exts
from bos.core import ExtensionPoint

PACKAGES = ["bos.core", "bos.config", "bos.sdk", "bos.gateway", "bos.cli", "bos.testing"]
# The toolbox's classes. The pages about the others say how to use them.
METHODS = {
    "Journal": ["__init__", "append", "unread"],
    "JsonlFile": ["__init__", "read", "lock", "append", "clear", "replace"],
    "Secrets": ["add", "redact"],
    "SqliteSchema": ["transaction"],
    "ToolCaller": ["of", "call"],
}


def reference(table):
    yield "These names are public. Anything else may change, as may any attribute that starts with `_`."
    for package in map(importlib.import_module, PACKAGES):
        yield from [f"## `{package.__name__}`", summary(package.__doc__)]
        yield table(["Name", ""], (each for name in package.__all__ for each in rows(package, name)))
    for contract in contracts():
        points = [name for name, value in vars(contract).items() if isinstance(value, ExtensionPoint)]
        classes = [
            name for name, each in inspect.getmembers(contract, inspect.isclass) if inspect.getmodule(each) is contract
        ]
        if points:
            names = [*(name for name in classes if name[0] != "_"), *points]
            yield from [f"## `{contract.__name__}`", table(["Name", ""], (row(contract, name) for name in names))]


def contracts():
    root = Path(exts.__file__).parent
    for file in sorted(root.rglob("contract.py")):
        yield importlib.import_module(".".join(["bos.exts", *file.parent.relative_to(root).parts, "contract"]))


def rows(package, name):
    yield row(package, name)
    for method in METHODS.get(name, ()):
        statement = next(each for each in definition(package, name)[0].body if getattr(each, "name", "") == method)
        del statement.args.args[0]
        yield function_row(statement, f"{name}.{method}".removesuffix(".__init__"))


def function_row(statement, name):
    for argument in (*statement.args.posonlyargs, *statement.args.args, *statement.args.kwonlyargs):
        if isinstance(argument.annotation, ast.Constant):  # a type in quotes
            argument.annotation = ast.Name(argument.annotation.value)
    prefix = "async " * isinstance(statement, ast.AsyncFunctionDef)
    return f"`{prefix}{name}({ast.unparse(statement.args)})`", summary(ast.get_docstring(statement))


def row(package, name):
    """From the source, where annotations read the same on every version of Python."""
    statement, following = definition(package, name)
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        return function_row(statement, name)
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
