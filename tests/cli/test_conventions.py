"""What all commands agree on."""

import json
import os
from collections import defaultdict
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from bos.cli.package_commands import PackageCommand
from bos.cli.root import boscli
from bos.testing import IsolatedApp
from support.commands import write


def run(*arguments):
    return CliRunner().invoke(boscli, ["-c", ".bos/config.toml", *arguments])


def every(command=boscli, path=()):
    command = command.load() if isinstance(command, PackageCommand) else command
    yield " ".join(path), {name: each for each in command.params for name in each.opts}, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from every(command.get_command(context, name), (*path, name))


@pytest.fixture
def two_runs():
    write(".bos/config.toml")
    with IsolatedApp("bos.exts.ledger.recording", replies=["A", "B"], bos_dir=Path(".bos").absolute()) as app:
        app.ask("Hello", chat_id="alpha")
        app.ask("Hello", chat_id="beta")


def test_options_are_spelt_alike():
    spellings, meanings = defaultdict(set), defaultdict(set)
    for path, options, command in every():
        assert command.help, path
        for option in (each for each in options.values() if isinstance(each, click.Option)):
            assert option.help, path
            *short, long = sorted(option.opts, key=len)
            spellings[long].add((*short, option.is_flag, option.metavar, option.type.name))
            for each in short:
                meanings[each].add(long)
        assert "--limit" not in options or "0 for all" in options["--limit"].help, path
    assert [long for long, found in spellings.items() if len(found) > 1] == ["--from"]  # a store, or a backend
    assert {short: found for short, found in meanings.items() if len(found) > 1} == {
        "-n": {"--limit", "--lines"},
        "-e": {"--editable", "--env"},
    }


def test_commands_take_json_and_a_config():
    leaves = {path: options for path, options, command in every() if not isinstance(command, click.Group)}
    has_one_form = {"completion", "config schema", "eval shadow export", "gateway logs", "mcp snippet"}
    assert {path for path in leaves if "--json" not in leaves[path]} == {*has_one_form, "serve-mcp", "tui"}
    reads_none = {"completion", "ext install", "ext uninstall", "init", "trust"}
    assert {path for path, options, _ in every() if not {"--config", "--set"} <= options.keys()} == reads_none


def test_commands_that_tell_what_they_do_keep_that_out_of_their_json():
    def result(*arguments):
        done = CliRunner().invoke(boscli, [*arguments, "--json"], catch_exceptions=False)
        assert done.stderr
        return json.loads(done.stdout)

    made, config = result("init", "--minimal"), os.path.abspath(".bos/config.toml")
    assert (made["workspace"], made["trusted"], config in made["files"]) == (os.getcwd(), True, True)
    assert [os.path.isfile(each) for each in result("ext", "new", "tool", "Dice")["files"]] == [True, True]
    assert result("ext", "disable", "readfile") == {"disabled": ["ReadFile"], "files": [config]}
    assert result("ext", "enable", "readfile") == {"enabled": ["ReadFile"], "files": [config]}


@pytest.mark.parametrize("command", ["trust", "doctor"])
def test_a_misnamed_config_is_pointed_out(command):
    write("BOS.toml")
    done = CliRunner().invoke(boscli, [command])
    assert (done.exit_code, "BOS.toml is not read. Rename it to bos.toml." in done.stderr) == (2, True)


def test_a_limit_of_zero_means_all(two_runs):
    assert [len(json.loads(run("runs", "--json", "-n", n).stdout)["runs"]) for n in "10"] == [1, 2]


@pytest.mark.parametrize("group", ["arena", "eval shadow", "jobs"])
def test_an_unknown_id_is_a_mistake_in_the_request(group):
    write(".bos/config.toml")
    assert [run(*group.split(), *rest).exit_code for rest in (["show", "nope"], ["list", "-n", "0"])] == [2, 0]


def test_a_misspelt_filter_gets_a_suggestion(two_runs):
    assert "Did you mean 'alpha'?" in run("runs", "--chat", "alpah").stderr
    assert "Did you mean 'agent_run'?" in run("jobs", "list", "--kind", "agent-run").stderr
    assert "Warning" not in run("jobs", "list", "--kind", "rule").stderr


@pytest.mark.parametrize("mistake", ["oops = = 1", 'harness.chat_store = "Nope"'])
def test_a_broken_config_can_be_looked_into(two_runs, mistake):
    write(".bos/config.toml", mistake)
    write(".bos/extensions/mark.py", "open('loaded', 'w').close()" if "oops" in mistake else "")
    write(".bos/.env")
    done = run("runs", "--json")
    assert (json.loads(done.stdout)["total"], "config.toml" in done.stderr) == (2, True)
    assert (run("logs").exit_code, run("chats", "list").exit_code) == (0, 2)
    assert not any([Path("loaded").exists(), Path(".bos/no-config").exists(), ".env" in done.stderr])


def test_an_untrusted_workspace_is_not_a_mistake_to_go_past(two_runs):
    done = CliRunner().invoke(boscli, ["runs"])
    assert (done.exit_code, done.stdout, "not trusted" in done.stderr) == (2, "", True)


def test_doctor_reports_an_unreadable_config_as_a_fault():
    write(".bos/config.toml", "oops = = 1")
    done = run("doctor", "--json")
    assert (done.exit_code, json.loads(done.stdout)["ok"], "line 1" in done.stdout) == (1, False, True)


def test_a_schedule_takes_a_shorthand():
    write(".bos/config.toml")
    made = json.loads(run("schedule", "create", "a", "--cron", "@daily", "--prompt", "Hi", "--json").stdout)
    assert (made["cron"], made["next_run_at"][10:]) == ("@daily", "T00:00:00+00:00")
    assert "Did you mean '@weekly'?" in run("schedule", "update", "a", "--cron", "@weakly").stderr
