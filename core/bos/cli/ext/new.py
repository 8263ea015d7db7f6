"""`boscli ext new`: its options."""

import click

from bos.cli import completing
from bos.cli.options import config_option, json_option
from bos.cli.output import narrated


@click.command(
    "new",
    epilog="""\b
POINT is one of these, with or without ep_ in front:
  tool, provider, agent, plugin, turn_interceptor, channel,
  chat_store, consolidator, mail_route, job_runner
or:
  hook     an observer of turns; for another hook, give its name, such as bos_doctor_checks
  pep_*    an implementation of a plugin's point, which is declared too if it is new""",
)
@click.argument("point", shell_complete=completing.points)
@click.argument("name")
@config_option
@json_option
def command(point: str, name: str, as_json: bool) -> None:
    """Write a working extension and its test.

    In a package with `bos.exts` entry points it adds a module and an entry point. Otherwise it writes to the
    workspace's .bos/extensions and .bos/tests. It overwrites nothing.
    """
    from bos.cli.scaffold.new_extension import new_extension

    narrated(lambda: new_extension(point, name), as_json)
