"""How the turns of real gateway processes on one PostgreSQL add up, when the model is what they wait for."""

import subprocess
import time
from contextlib import ExitStack

from arena import Failure
from gateway_client import KEY, talk
from gateway_trials import COMMAND, CONFIG, wait_for_port
from postgres_trials import MISSING, PostgresServer, binaries

MAX_TURNS = 10
NODE_CONFIG = f"""{CONFIG.replace("port = 0", f"port = 0, max_turns = {MAX_TURNS}")}
harness = {{ chat_store = "PostgresChatStore", mail_route = "PostgresMailRoute", job_runner = "PostgresJobRunner" }}
"""


def throughput(arena, contestant, *, nodes, turns):
    """Wall time per turn. Every message goes to the first node, so the others get work only from the queue."""
    if not binaries():
        raise Failure(MISSING)
    with PostgresServer(durable=True) as server, ExitStack() as processes:
        ports = []
        for _ in range(nodes):
            (bos_dir := arena.folder() / ".bos").mkdir()
            (config := bos_dir / "config.toml").write_text(NODE_CONFIG)
            env = {"BOS_CONFIG": str(config), "BOS_GATEWAY_API_KEY": KEY, "BOS_POSTGRES_DSN": server.dsn()}
            process = arena.process(COMMAND, arena.new_home(contestant) | env, subprocess.DEVNULL)
            ports.append(wait_for_port(processes.enter_context(process), bos_dir / "gateway.state"))
        for count in nodes * MAX_TURNS, turns:  # the first round warms every node up
            time.sleep(0.2)  # time to notice that the mock hung up after the last round
            started = time.perf_counter()
            talk(ports[0], chats=count, together=count, seconds=1, stream=True)
            sample = {"ms": (time.perf_counter() - started) * 1000 / count, **arena.verify(turns=count, steps=1)}
    yield sample
