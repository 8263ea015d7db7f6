"""What other capabilities may use of this one."""

from bos.exts.shell.process import run_process

__all__ = ["run_process"]
