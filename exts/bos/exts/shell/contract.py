"""What other capabilities may use of this one."""

from bos.exts.shell.environment import environment
from bos.exts.shell.process import run_process

__all__ = ["environment", "run_process"]
