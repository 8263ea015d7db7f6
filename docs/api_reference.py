"""Every public name, with its signature and docstring."""

import ast
import importlib
import inspect
from pathlib import Path

from bos import exts
from bos.core import ExtensionPoint

PACKAGES = ["bos.core", "bos.config", "bos.sdk", "bos.gateway", "bos.cli", "bos.testing"]


def reference(table):
    yield "These names are public. Anything else may change, as may any attribute that starts with `_`."
    for package in map(importlib.import_module, PACKAGES):
        yield from [f"## `{package.__name__}`", summary(package.__doc__)]
        yield table(["Name", ""], (row(package, name) for name in package.__all__))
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


def row(package, name):
    """From the source, where annotations read the same on every version of Python."""
    statement, following = definition(package, name)
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        for argument in (*statement.args.posonlyargs, *statement.args.args, *statement.args.kwonlyargs):
            if isinstance(argument.annotation, ast.Constant):  # a type in quotes
                argument.annotation = ast.Name(argument.annotation.value)
        arguments = ast.unparse(statement.args)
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
