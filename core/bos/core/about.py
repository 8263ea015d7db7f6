"""Describes a config key, without importing pydantic."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class About:
    """Write `Annotated[int, About("What it does.", default=3)]`. Editors and `boscli config` show both."""

    description: str
    default: Any = field(default=None, kw_only=True)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        default = {} if self.default is None else {"default": self.default}
        return {**handler(schema), "description": self.description, **default}
