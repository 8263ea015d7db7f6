"""What is measured, and what BOS must reach. To add a workload, add an entry to WORKLOADS."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import arena_trials
import cluster_trials
import gateway_trials
import jobs_trials
import mcp_client_trials
import mcp_server_trials
import postgres_job_trials
import postgres_trials
import shadow_trials
from awareness_trials import ask_in
from contestants import BARE, BOS, PEERS, Contestant
from dialogue import Load
from trials import ask, ask_with_plugins, cpu, large

PEER_NAMES = tuple(peer.name for peer in PEERS)


@dataclass(frozen=True)
class Row:
    contestant: Contestant
    trial: Callable[..., Iterator[dict]]
    variant: str = ""

    @property
    def label(self):
        return f"{self.contestant.name}, {self.variant}" if self.variant else self.contestant.name


@dataclass(frozen=True)
class Target:
    """A bound on a ratio: the best figure among the rows labelled in `over`, to that of the row labelled `under`.

    `under` may instead be a fixed amount.
    """

    over: tuple[str, ...] = PEER_NAMES
    under: str | int = BOS.name
    metric: str = "ms"
    floor: float = 1
    goal: float | None = None
    at_most: bool = False


@dataclass(frozen=True)
class Workload:
    title: str
    rows: list[Row]
    targets: list[Target]


def everyone(trial, **options):
    return [Row(contestant, partial(trial, **options)) for contestant in (BOS, *PEERS, BARE)]


def awareness(title, **options):
    places = {
        "1,000 files": ({"files": 1000}, 1.1),
        "100,000 files": ({"files": 100_000}, 2),
        "100,000 files and no git": ({"files": 100_000, "with_git": False}, 2),
    }
    plain = Row(BOS, partial(ask_in, files=1000, aware=False, **options), "one config file and no awareness")
    rows = [Row(BOS, partial(ask_in, **where, **options), name) for name, (where, _) in places.items()]
    targets = [Target((f"BOS, {name}",), plain.label, floor=most, at_most=True) for name, (_, most) in places.items()]
    return Workload(title, [plain, *rows], [*targets, Target(("BOS, 1,000 files",), 10, "KB", at_most=True)])


WORKLOADS = {
    "start": Workload(
        "Process start to first answer: wall time and peak memory",
        everyone(ask),
        [Target(floor=2.5, goal=4), Target(metric="MB", floor=1), Target(("BOS",), 10, "KB", at_most=True)],
    ),
    "tool-loop": Workload(
        "CPU per step of a 50-step tool loop",
        everyone(cpu, load=Load(steps=50, chats=2), per_step=True),
        [Target(floor=3, goal=4)],
    ),
    "many-chats": Workload(
        "CPU per 3-step turn, 200 chats at once",
        everyone(cpu, load=Load(steps=3, chats=200, together=200)),
        [Target(floor=2.5, goal=4)],
    ),
    "long-chat": Workload(
        "CPU per turn on a 2,000-message chat",
        # The untimed turn lets those with a store read the chat, which the others are handed in memory.
        everyone(cpu, load=Load(history=2000, untimed_turns=1, turns=8)),
        [Target(floor=5, goal=10)],
    ),
    "plugins": Workload(
        "One question with 100 installed plugins that each take 20 ms to import",
        [
            *(row for row in everyone(ask_with_plugins, count=100) if row.contestant.plugins),
            Row(BOS, partial(ask_with_plugins, count=1000), "1,000 plugins"),
            Row(BOS, ask, "no plugins"),
            Row(BOS, partial(ask, first_run=True), "no plugins or index"),
        ],
        [
            Target(("llm",), floor=6),
            Target(("BOS",), "BOS, no plugins", floor=1.25, at_most=True),
            Target(("BOS, no plugins or index",), "BOS, no plugins", floor=2, at_most=True),
        ],
    ),
    "awareness": awareness("An ask in a new chat, with every config layer and the default awareness"),
    "awareness-continued": awareness("The same in a continued chat, after someone added a file", continued=True),
    "arena": Workload(
        "A verified arena round in a repository of 5,000 files, on a model that takes 2 s",
        [
            Row(BOS, partial(arena_trials.round_of, candidates=1), "one candidate"),
            Row(BOS, partial(arena_trials.round_of, candidates=4), "four candidates"),
        ],
        [Target(("BOS, four candidates",), "BOS, one candidate", floor=1.3, at_most=True)],
    ),
    "jobs": Workload(
        "From enqueuing a job to its start, on SQLite",
        [
            Row(BOS, partial(jobs_trials.median_time, of="insert"), "a plain committed insert"),
            Row(BOS, partial(jobs_trials.median_time, of="start"), "enqueue to start"),
        ],
        [Target(("BOS, enqueue to start",), "BOS, a plain committed insert", floor=10, at_most=True)],
    ),
    "mcp-client": Workload(
        "As an MCP client: a warm ask with servers that it does not use, and one call over stdio",
        [
            Row(BOS, partial(mcp_client_trials.ask_with_servers, count=5), "five servers"),
            Row(BOS, partial(mcp_client_trials.ask_with_servers, count=0), "no servers"),
            Row(BOS, partial(mcp_client_trials.call, through="bos"), "a call"),
            Row(BOS, partial(mcp_client_trials.call, through="sdk"), "a call by the bare SDK"),
        ],
        [
            Target(("BOS, five servers",), "BOS, no servers", floor=1.15, at_most=True),
            Target(("BOS, a call",), "BOS, a call by the bare SDK", floor=1.3, at_most=True),
        ],
    ),
    "mcp-server": Workload(
        "An MCP server on stdio: process start to its list of tools (ms), and one call that reads a file (wall ms)",
        [Row(BOS, mcp_server_trials.serve), Row(BOS, partial(mcp_server_trials.serve, bare=True), "bare SDK")],
        [Target(("BOS",), "BOS, bare SDK", metric, floor=1.3, at_most=True) for metric in ("ms", "wall ms")],
    ),
    "postgres-jobs": Workload(
        "From enqueuing a job to its start, on PostgreSQL",
        [
            Row(BOS, partial(postgres_job_trials.median_time, of="insert"), "a plain committed insert"),
            Row(BOS, partial(postgres_job_trials.median_time, of="idle-insert"), "an insert after the same pause"),
            Row(BOS, partial(postgres_job_trials.median_time, of="start"), "enqueue to start"),
        ],
        [Target(("BOS, enqueue to start",), "BOS, a plain committed insert", floor=10, at_most=True)],
    ),
    "postgres-turn": Workload(
        "CPU and wall time of a turn, on JSONL and on PostgreSQL",
        [
            Row(BOS, partial(cpu, load=Load(chats=100, turns=3), with_wall=True), "JSONL"),
            Row(BOS, partial(postgres_trials.turn, load=Load(chats=100, turns=3)), "PostgreSQL"),
            Row(
                BOS, partial(postgres_trials.turn, load=Load(chats=100, turns=3), stored_chats=100_000), "100,000 chats"
            ),
        ],
        [
            *(
                Target(("BOS, PostgreSQL",), "BOS, JSONL", metric, floor=3, at_most=True)
                for metric in ("ms", "wall ms")
            ),
            Target(("BOS, 100,000 chats",), "BOS, PostgreSQL", "wall ms", floor=1.2, at_most=True),
        ],
    ),
    "shadow": Workload(
        "CPU per turn, with shadow evals capturing every turn and switched off",
        [
            Row(BOS, partial(shadow_trials.turn, load=load, capture=on), f"{load.steps}-step, {how}")
            for load in (Load(chats=20, turns=3), Load(steps=3, chats=30))
            for how, on in (("captured", True), ("off", False))
        ],
        [Target((f"BOS, {n}-step, captured",), f"BOS, {n}-step, off", floor=1.1, at_most=True) for n in (1, 3)],
    ),
    "large": Workload(
        "Large inputs: one call each",
        [
            Row(BOS, partial(large, name="grep-call"), "GrepSearch in 50,000 files"),
            Row(BOS, partial(large, name="grep"), "a whole turn with it"),
            Row(BOS, partial(large, name="rg"), "rg alone"),
            Row(BOS, partial(large, name="grep-call", with_rg=False), "GrepSearch without rg"),
            Row(BOS, partial(large, name="recall"), "Recall in 100,000 memories"),
            Row(BOS, partial(large, name="chats"), "listing 10,000 chats"),
            Row(BOS, ask, "a whole ask"),
            Row(BOS, partial(large, name="big-log"), "last 100 lines of 2 GB"),
            Row(BOS, partial(large, name="small-log"), "last 100 lines of 1 MB"),
        ],
        [
            Target(("BOS, GrepSearch in 50,000 files",), "BOS, rg alone", floor=1.5, at_most=True),
            Target(("BOS, Recall in 100,000 memories",), "BOS, a whole ask", at_most=True),
            Target(("BOS, listing 10,000 chats",), "BOS, a whole ask", at_most=True),
            Target(("BOS, last 100 lines of 2 GB",), "BOS, last 100 lines of 1 MB", "MB", floor=1.1, at_most=True),
        ],
    ),
}

GATEWAY_WORKLOADS = {
    "gateway-turn": Workload(
        "CPU and wall time of a turn, through the gateway and through the SDK",
        [
            Row(BOS, partial(cpu, load=Load(chats=200), with_wall=True), "SDK"),
            Row(BOS, partial(gateway_trials.turn, chats=200, stream=False), "plain"),
            Row(BOS, partial(gateway_trials.turn, chats=200, stream=True), "streamed"),
        ],
        [
            Target((label,), "BOS, SDK", metric, floor=3, at_most=True)
            for label in ("BOS, plain", "BOS, streamed")
            for metric in ("ms", "wall ms")
        ],
    ),
    "gateway-crowd": Workload(
        "1,000 streaming chats at once, on a model that takes 2 s: CPU per turn, and wall time for all",
        [Row(BOS, partial(gateway_trials.crowd, chats=1000, seconds=2))],
        [Target(("BOS",), 300, "MB", at_most=True)],
    ),
    "gateway-memory": Workload(
        "20,000 turns: CPU per turn, and memory after them over memory before",
        [Row(BOS, partial(gateway_trials.endurance, warm_up=6000, turns=20_000))],
        [Target(("BOS",), 1, "growth", floor=1.05, at_most=True)],
    ),
    "gateway-idle": Workload(
        "An idle gateway, for 5 s: CPU and wake-ups",
        [Row(BOS, partial(gateway_trials.idle, seconds=5))],
        [Target(("BOS",), 2, "wake-ups", at_most=True)],
    ),
    "cluster": Workload(
        "Wall time per turn on PostgreSQL, with 10 turns at once on each node and a model that takes 1 s",
        [
            Row(BOS, partial(cluster_trials.throughput, nodes=1, turns=300), "one node"),
            Row(BOS, partial(cluster_trials.throughput, nodes=3, turns=300), "three nodes"),
        ],
        [Target(("BOS, one node",), "BOS, three nodes", floor=2.5)],
    ),
    "tui": Workload(
        "Process start until the terminal UI shows a chat",
        [
            Row(BOS, partial(gateway_trials.open_in_tui, messages=5000), "5,000 messages"),
            Row(BOS, partial(gateway_trials.open_in_tui, messages=0), "empty"),
        ],
        [Target(("BOS, 5,000 messages",), "BOS, empty", floor=1.5, at_most=True)],
    ),
}
if sys.platform == "linux":  # they watch the gateway through /proc
    WORKLOADS |= GATEWAY_WORKLOADS
