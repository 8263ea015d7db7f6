"""A home in which nothing can be made. Here it is a file, since permissions do not stop root."""

import os
from pathlib import Path

import pytest

from support.commands import boscli, write
from support.model_server import says


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    for name in "BOS_HOME", "BOS_GLOBAL_CONFIG", "XDG_CACHE_HOME", "XDG_CONFIG_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(write("home")))
    monkeypatch.setenv("TMPDIR", str(write("temporary/x").parent))
    monkeypatch.chdir(write("mon projet été/door.txt", "7391").parent)
    return tmp_path / f"temporary/bos-{os.getuid()}"


def test_a_private_temporary_folder_stands_in_and_the_user_is_told(server, stand_in):
    assert boscli("init", "--yes", "--no-probe", "--model=openai/m").returncode == 0
    assert boscli("config", "set", "agent.defaults.max_iterations", "9").returncode == 0
    server.script(says(calls=[("ReadFile", {"path": "door.txt"})]), "Done.")
    done = boscli("ask", "Read it")
    assert (done.stdout, server.requests[-1].body["messages"][-1]["content"]) == ("Done.\n", "7391")
    assert done.stderr.count(f"Using {stand_in}, which the system may clear. Set BOS_HOME") == 1
    assert stand_in.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("is_link", [False, True])
def test_a_stand_in_that_others_could_have_prepared_is_refused(stand_in, tmp_path, is_link):
    if is_link:
        stand_in.symlink_to(tmp_path)
    else:
        stand_in.mkdir()
        stand_in.chmod(0o777)
    write(".bos/config.toml")
    done = boscli("trust")
    assert (done.returncode, "is not yours alone. Set BOS_HOME" in done.stderr) == (2, True)
    assert not (stand_in / "trusted").exists()


def test_a_folder_that_the_user_named_has_no_stand_in(stand_in, monkeypatch):
    monkeypatch.setenv("BOS_HOME", str(Path.home() / "state"))
    write(".bos/config.toml")
    done = boscli("trust")
    assert (done.returncode, "BOS_TRUST_WORKSPACE=1" in done.stderr, stand_in.exists()) == (2, True, False)


def test_a_data_folder_that_cannot_be_written_names_the_variable_that_moves_it(server, monkeypatch):
    monkeypatch.setenv("HOME", str(write("other/.bos/presets").parents[1]))
    done = boscli("ask", "--model=openai/m", "Hello")
    assert (done.returncode, "set BOS_HOME to another folder" in done.stderr) == (1, True)
