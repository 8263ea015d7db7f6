"""pytest's entry point into `bos.testing`.

It is at the top level because `bos` is a namespace package. Finding nothing there, pytest would take our subpackages
for top-level ones: it would rewrite the user's `core` and `config`, and warn on every run that `posix` is imported.
"""

pytest_plugins = ["bos.testing.pytest_plugin"]
