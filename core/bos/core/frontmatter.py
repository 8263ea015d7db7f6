"""Markdown that starts with YAML between two `---` lines."""

import re
from typing import Any, cast

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
_MAX_ALIASES = 16
_MAX_DEPTH = 200


def split_frontmatter(text: str) -> tuple[dict[str, Any], str]:
    """The table, which is empty if there is none, and the body. A `ValueError` names the line that is wrong."""
    if not (opening := _OPENING.match(text)):
        return {}, text
    if not (closing := _CLOSING.search(text, opening.end())):
        raise ValueError("line 1: the closing --- is missing")
    # Blank lines stand in for the opening, so that YAML's line numbers are the file's.
    return _parse_yaml("\n" * opening[0].count("\n") + text[opening.end() : closing.start()]), text[closing.end() :]


def _parse_yaml(text: str) -> dict[str, Any]:
    import yaml

    class NoRepeats(yaml.SafeLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            seen = set()
            for key, _ in node.value:
                if str(key.value) in seen:  # the later one would silently undo the earlier
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(str(key.value))
            return super().construct_mapping(node, deep)

        def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
            try:
                return super().construct_object(node, deep)
            except (ValueError, LookupError, AttributeError, TypeError, OverflowError):  # such as the date 2020-13-45
                problem = f"this is not a valid {node.tag.rpartition(':')[2]}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    try:
        # Aliases can make a small file expand without limit, and deep nesting is slow to read.
        aliases = depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            aliases += isinstance(event, yaml.AliasEvent)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if aliases > _MAX_ALIASES or depth > _MAX_DEPTH:
                problem = f"it has more than {_MAX_ALIASES} aliases, or is nested too deeply"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=cast(yaml.Mark, event.start_mark))
        table = yaml.load(text, NoRepeats)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:  # the last two: a bad \\U escape
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or type(error).__name__
        raise ValueError(
            f"line {mark.line + 1 if mark else 2}: the frontmatter is not valid YAML ({problem})"
        ) from None
    if not isinstance(table, dict | None):
        raise ValueError("line 2: the frontmatter is not a list of `key: value` lines")
    return table or {}
