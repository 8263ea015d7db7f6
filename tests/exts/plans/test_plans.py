import pytest

from bos.core import ConfigError, ToolError
from bos.testing import IsolatedApp, calls

MODULES = ["bos.exts.plans.plugin", "bos.exts.plans.staged", "bos.exts.subagents.plugin", "bos.exts.tasks.plugin"]
CHANGE = ("change", {})


def plan(text="Change it."):
    return "Plan", {"plan": text}


def staged(main=None, **options):
    main = {"plugin-bindings": {"SubagentPlugin": {"enabled": ["helper"]}}, **(main or {})}
    agents = {"main": main, "helper": {"plugins": {"enabled": []}}}
    return {"options": {"staged_workflow": {"enabled": True, **options}}, "agents": agents}


@pytest.fixture
def run(bos_app):
    """Opens an app whose user gives `answers`. It has `asked`, the plans shown, and `changes`, the calls that ran."""

    def opened(config, *replies, answers=(), **options):
        asked, changes, answers = [], [], list(answers)

        def change() -> None:
            changes.append(True)

        async def approve(request):
            asked.append(request.detail)
            return answers.pop(0)

        app = bos_app(*MODULES, change, config=config, replies=replies, **{"approve": approve, **options})
        app.asked, app.changes = asked, changes
        return app

    return opened


def test_a_plan_belongs_to_one_chat_and_survives_a_restart(tmp_path):
    with IsolatedApp(*MODULES, bos_dir=tmp_path) as app:
        app.call_tool(*plan())
    with IsolatedApp(*MODULES, bos_dir=tmp_path) as app:
        with pytest.raises(ToolError, match="Shorten"):
            app.call_tool(*plan("x" * 20_001))
        assert app.call_tool("Plan") == "The plan:\nChange it."
        assert app.call_tool("Plan", chat_id="other") == app.call_tool(*plan("")) == "There is no plan."


@pytest.mark.parametrize("enabled", [False, True])
def test_the_plan_joins_a_summary_once_and_never_the_prompt(run, enabled):
    app = run(staged({"max_tokens": 2000}, enabled=enabled), "word " * 1700, *["Brief."] * 9, answers=["once"])
    app.call_tool(*plan())
    app.ask("Talk")
    app.ask("Go on")
    assert app.script.sent[0]["content"].count("The plan:\nChange it.") == 1
    assert app.script.requests[0]["messages"][0]["content"] == app.script.system_prompt


def test_a_plan_that_outgrows_the_budget_is_not_summarised_again_and_again(run):
    steps = [calls(("Plan", {"plan": "step " * 3000})), *[calls(("Tasks", {}))] * 3, "Done."]
    app = run(staged({"max_tokens": 2000}, enabled=False), *steps)
    app.ask("Go")
    assert len(app.script.requests) == len(steps)
    assert not any("Error" in result for result in app.script.results)


def test_a_disabled_workflow_holds_nothing_back(run):
    app = run(staged(enabled=False))
    app.call_tool(*CHANGE)
    assert app.changes


def test_only_read_only_tools_run_before_approval(run):
    app = run(staged(), calls(CHANGE, ("Tasks", {}), plan(), CHANGE, plan(), CHANGE), "Done.", answers=["once"])
    app.ask("Go")
    assert [result.startswith("Error") for result in app.script.results] == [True, *[False] * 5]
    assert (app.asked, len(app.changes)) == (["Change it."], 2)


def test_a_changed_plan_withdraws_the_approval(run):
    config = {**staged(), "permissions": {"allowed_tools": ["*"]}}
    app = run(config, calls(plan("A"), plan("B"), CHANGE, ("Plan", {})), "No.", answers=["chat", "deny"])
    app.ask("Go")
    assert (app.asked, app.changes) == (["A", "B"], [])
    assert app.script.results[-1] == "The plan:\nB\n\nIt is not approved for this request."


def test_an_approval_lapses_with_its_turn(run):
    app = run(staged(), answers=["once", "once"])
    app.call_tool(*plan())
    with pytest.raises(ToolError, match="read-only"):
        app.call_tool(*CHANGE)
    app.call_tool(*plan())
    assert len(app.asked) == 2


def test_with_nobody_to_ask_nothing_changes(run):
    app = run(staged(), calls(plan(), plan(" "), CHANGE), "No.", approve=False)
    app.ask("Go")
    assert "skip_requests" in app.script.results[0]
    assert not app.changes


def test_without_approval_a_plan_is_still_needed(run):
    app = run(staged(require_approval_before_execute=False), calls(CHANGE, plan(), CHANGE), "Done.")
    app.ask("Go")
    assert (app.asked, len(app.changes)) == ([], 1)


def test_subagents_follow_the_users_chat(run):
    delegate, child = ("AskSubagent", {"role": "helper", "task": "Go."}), [calls(CHANGE), "Tried."]
    app = run(staged(), calls(delegate, plan(), delegate), *child, *child, "Done.", answers=["once"])
    app.ask("Go")
    assert "read-only" in app.script.requests[2]["messages"][-1]["content"]
    assert len(app.changes) == 1


def test_a_subagent_can_submit_the_plan(run):
    delegate = ("AskSubagent", {"role": "helper", "task": "Go."})
    app = run(staged(), calls(delegate, CHANGE), calls(plan(), CHANGE), "Ok.", "Done.", answers=["once"])
    app.ask("Go")
    assert len(app.changes) == 2


def test_an_agent_without_plugins_is_held_and_can_submit(run):
    main = {"plugins": {"enabled": []}, "tools": {"enabled": ["change"]}}
    app = run(staged(main), calls(CHANGE, plan(), CHANGE), "Done.", answers=["once"])
    app.ask("Go")
    assert len(app.changes) == 1


def test_disabling_the_tool_everywhere_is_an_error(run):
    config = staged()
    config["options"]["disabled_tools"] = ["Plan"]
    with pytest.raises(ConfigError, match="disabled_tools"):
        run(config).ask("Go")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"plan_phase_prompt": "Inline.", "plan_phase_prompt_path": "own.md"}, "Inline."),
        ({"plan_phase_prompt_path": "own.md"}, "Own."),
        ({}, "Template."),
    ],
)
def test_where_the_prompt_comes_from(run, tmp_path, options, expected):
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/staged_workflow_plan_phase.md").write_text("Template.\n")
    (tmp_path / "own.md").write_text("Own.\n")
    app = run(staged(**options), "Hi.", bos_dir=tmp_path)
    app.ask("Hi")
    assert app.script.system_prompt.startswith(f"{expected}\n\n")


def test_a_missing_prompt_file_is_an_error(run):
    with pytest.raises(ConfigError, match=r"gone\.md"):
        run(staged(plan_phase_prompt_path="gone.md")).ask("Go")
