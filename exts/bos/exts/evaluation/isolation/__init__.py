"""Runs an agent in a copy of the workspace, so that it changes nothing real.

async with snapshot_of(services) as snapshot, copy_of(snapshot) as copy:  # or: snapshot_of(services, files)
    outcome = await run_isolated(services, copy, Trial("Fix the test.", model="openai/gpt-5"))
    verdict = await score(services, "Command", Attempt("Fix the test.", outcome, copy), command="pytest")

One snapshot serves any number of copies. A copy is removed when its block ends, or when the process dies.
"""

from bos.exts.evaluation.isolation.changes import FileChange
from bos.exts.evaluation.isolation.copies import Copy, copy_of
from bos.exts.evaluation.isolation.running import ISOLATED, Outcome, Trial, app_in, consult, run_isolated
from bos.exts.evaluation.isolation.snapshots import Snapshot, snapshot_of

__all__ = [
    "ISOLATED",
    "Copy",
    "FileChange",
    "Outcome",
    "Snapshot",
    "Trial",
    "app_in",
    "consult",
    "copy_of",
    "run_isolated",
    "snapshot_of",
]
