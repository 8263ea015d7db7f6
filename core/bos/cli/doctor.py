"""`boscli doctor`."""

from typing import TYPE_CHECKING

import click

from bos.cli.options import config_option, json_option

if TYPE_CHECKING:
    from bos.core import Finding
    from bos.sdk.examined import ExaminedApp


@click.command("doctor")
@config_option
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Find what is wrong, and say how to fix it.

    It imports every extension, and builds every service and agent as a real run would. It calls no model. The exit
    code is 1 if there is a fault.
    """
    from bos.cli.examining import examine
    from bos.cli.output import print_json
    from bos.cli.root import EXIT_FAILED
    from bos.cli.workspaces import current_workspace, untrusted_folders
    from bos.config import NoWorkspaceError
    from bos.config.layers import user_files
    from bos.core import ConfigError, Finding, printable

    try:
        workspace = current_workspace(or_default_preset=bool(user_files()))
    except ConfigError as error:
        if isinstance(error, NoWorkspaceError) or untrusted_folders():
            raise
        findings, summary = [Finding(str(error))], "the configuration, which could not be read"
    else:
        (findings, summary), _ = examine(workspace, _look, use_index=False)
    faults = sum(finding.fault for finding in findings)
    if as_json:
        print_json({"ok": not faults, "findings": [finding._asdict() for finding in findings]})
    else:
        for message, fault in findings:
            label = click.style("Fault:", fg="red") if fault else click.style("Note:", fg="yellow")
            click.echo(f"{label} {printable(message)}")
        click.echo(f"{faults or 'No'} fault{'' if faults == 1 else 's'} in {printable(summary)}.")
    context.exit(EXIT_FAILED if faults else 0)


async def _look(app: "ExaminedApp") -> "tuple[list[Finding], str]":
    from bos.cli.package_commands import check_commands
    from bos.core import Finding
    from bos.sdk.diagnosis import diagnose

    found = dict.fromkeys([*await diagnose(app), *check_commands()])
    findings = [Finding(app.services.secrets.redact(message), fault) for message, fault in found]
    summary = f"{app.workspace.source} (modules: {len(app.registry.modules)}, agents: {len(app.agent_names)})"
    return sorted(findings, key=lambda finding: not finding.fault), summary
