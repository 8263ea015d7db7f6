from pathlib import Path

from bos.core import job_queue
from bos.exts.automation.runs import enqueue_run
from bos.sdk.chats import delete_chat
from support.commands import write
from support.model_server import says
from support.unattended import ended, working
from support.waiting import eventually


def files_with_text():
    return {file.parts[1] for file in Path(".bos").rglob("*") if file.is_file() and b"zebra" in file.read_bytes()}


async def test_a_deleted_chat_leaves_no_text_in_any_file(server):
    write("a.txt", "zebra")
    edit = "EditFile", {"path": "a.txt", "old_string": "zebra", "new_string": "horse"}
    server.script(says(calls=[edit, ("Bash", {"command": "yes zebra | head -20000"})]), "A zebra.", "Other.")
    rule = {"name": "r", "event": "turn_ended", "match": {"chat_id": "c"}, "action": {"type": "compact"}}
    config = {"permissions": {"skip_requests": True}, "options": {"automation": {"rules": [rule]}}}
    async with working(config) as runtime:
        services = runtime.app.services
        queue = await job_queue(services)
        await ended(services, await enqueue_run(services, "A zebra?", surface="nanite", chat_id="c"))
        await eventually(lambda: queue.jobs(kinds=["rule"], states=["succeeded", "failed"]))
        other = await ended(services, await enqueue_run(services, "Other?", surface="nanite", chat_id="d"))
        assert files_with_text() == {"messages", "jobs", "checkpoints", "outputs"}
        await delete_chat(services, "c")
        assert await queue.jobs() == [other]
    assert files_with_text() == set()
