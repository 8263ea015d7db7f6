"""BOS on large inputs: `make NAME FOLDER` builds the input, and `time NAME FOLDER` prints one checked call's ms."""

import itertools
import json
import random
import subprocess
import sys
import time
from pathlib import Path

from bos.testing import IsolatedApp, calls

NEEDLE = "xylophone"
LOG_LINE = b"2027-01-01 00:00:00 INFO a request was served, and nothing about it was unusual\n"


def sentences():
    """Words with a natural spread: a few are everywhere, and most are rare."""
    chance = random.Random(1)
    words = ["the", "user", "project", *(f"word{n}" for n in range(20_000))]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    while True:
        yield " ".join(chance.choices(words, cum_weights=weights, k=12))


def make_tree(folder):
    lines = list(itertools.islice(sentences(), 5000))
    for n in range(50_000):
        path = folder / f"package{n // 2500}" / f"module{n // 50}" / f"file{n}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join([*lines[n % 4960 : n % 4960 + 40], NEEDLE * (n % 2500 == 0)]))


def make_memories(folder):
    from bos.exts.memory import sqlite

    def fill(db):  # in one transaction: through the tool, each would wait for the disk
        for text in itertools.islice(sentences(), 100_000):
            row = db.execute("INSERT INTO memories VALUES (NULL, 'main', ?, '2027-01-01', '2027-01-01')", (text,))
            sqlite._index(db, "main", row.lastrowid, text)

    with app_in(folder) as app:
        app.run(sqlite.SqliteMemoryBackend(app.bos_dir)._run(fill, write=True, create=True))


def make_chats(folder):
    (folder / ".bos/messages").mkdir(parents=True)
    (folder / ".bos/config.toml").touch()
    text = sentences()
    for n in range(10_000):
        records = ({"llm_message": {"role": role, "content": next(text)}} for role in ("user", "assistant") * 5)
        (folder / f".bos/messages/chat{n}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))


def make_log(folder, megabytes):
    with (folder / "log").open("wb") as file:
        for _ in range(megabytes):
            file.write(LOG_LINE * (2**20 // len(LOG_LINE)))


def app_in(folder):
    return IsolatedApp("bos.exts", workspace=folder, bos_dir=folder / ".bos")


def timed(work, sign, count):
    started = time.perf_counter()
    result = work()
    return milliseconds(time.perf_counter() - started, result, sign, count)


def milliseconds(seconds, result, sign, count):
    if result.count(sign) != count:
        raise SystemExit(f"wrong result: {result[:500]}")
    return seconds * 1000


def time_tool(folder, name, arguments, sign, count):
    with app_in(folder) as app:
        app.run(app.build_agent())
        return timed(lambda: app.call_tool(name, arguments, chat_id=f"bench{time.time_ns()}"), sign, count)


def time_call_in_turn(folder, name, arguments, sign, count):
    """From the call's start to its result, and so without the turn's look at the workspace."""
    times = {}
    with app_in(folder) as app:
        app.script.replies += [calls((name, arguments)), "Done."]
        app.ask("Go", on_event=lambda event: times.update({event.type: (time.perf_counter(), event.text)}))
    (started, _), (ended, result) = times["tool_start"], times["tool_end"]
    return milliseconds(ended - started, result, sign, count)


def time_rg(folder):
    return timed(lambda: subprocess.check_output(["rg", "-n", NEEDLE, folder], text=True), NEEDLE, 20)


def time_listing(folder):
    from bos.sdk.chats import list_chats

    with app_in(folder) as app:
        return timed(lambda: json.dumps(app.run(list_chats(app.services))), '"chat_id"', 20)


def time_reading(folder):
    last_lines = (folder / "log").stat().st_size // len(LOG_LINE) - 100
    return time_tool(folder, "ReadFile", {"path": "log", "line_offset": last_lines, "limit": 100}, "INFO", 100)


WORK = {
    "grep": (make_tree, lambda folder: time_tool(folder, "GrepSearch", {"query": NEEDLE}, NEEDLE, 20)),
    "grep-call": (make_tree, lambda folder: time_call_in_turn(folder, "GrepSearch", {"query": NEEDLE}, NEEDLE, 20)),
    "rg": (make_tree, time_rg),
    "recall": (
        make_memories,
        lambda folder: time_tool(folder, "Recall", {"query": "the user word7 word900"}, "] 2027", 8),
    ),
    "chats": (make_chats, time_listing),
    "big-log": (lambda folder: make_log(folder, 2048), time_reading),
    "small-log": (lambda folder: make_log(folder, 1), time_reading),
}

if __name__ == "__main__":
    action, name, folder = sys.argv[1:]
    print(WORK[name][action == "time"](Path(folder)))
