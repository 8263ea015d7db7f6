"""The variables that a command gets."""

from collections.abc import Sequence

from bos.core import Services, select

# Nobody is there to page through output, type a password or close an editor.
_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "PIP_NO_INPUT": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
}


def environment(services: Services, pass_env: Sequence[str] = ()) -> dict[str, str]:
    passed = set(select(services.env, pass_env))
    withheld = services.secrets.variables - passed
    return {name: value for name, value in services.env.items() if name not in withheld} | _UNATTENDED
