"""What other capabilities may use of this one: how to run git so that nothing a repository configures is run."""

import os

GIT = ("git", "--no-pager", "--no-optional-locks", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
# A partial clone fetches what it lacks, through a program that its config names. No protocol is allowed for that.
GIT_VARIABLES = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
