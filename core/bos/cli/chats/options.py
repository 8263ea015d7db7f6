"""The option that `list` and `search` share."""

import click

subagents_option = click.option("--subagents", is_flag=True, help="Include the chats of subagents.")
