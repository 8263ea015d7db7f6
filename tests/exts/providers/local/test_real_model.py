"""A real model calls a real tool, through each wire format."""

import asyncio
import json
import os
import signal
import subprocess
import time
import tomllib
from pathlib import Path

import pytest

from bos.core import ProviderError
from bos.sdk import BosApp
from support.commands import BOSCLI, boscli, write

pytest.importorskip("xllamacpp", reason="the local extra is not installed")

from bos.exts.providers.local._cache import Entry
from bos.exts.providers.local._install import install
from bos.exts.providers.local._server import serve

pytestmark = pytest.mark.xdist_group("local")

REPO = "HuggingFaceTB/SmolLM2-360M-Instruct"
QUESTION = "Read the file door.txt and tell me the door code."


@pytest.fixture
async def model_file(tmp_path, monkeypatch):
    """Kept under HF_HOME, which outlives the test run."""
    kept = Path(os.environ["HF_HOME"], "bos-test-models")
    kept.mkdir(parents=True, exist_ok=True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "cache/bos").mkdir(parents=True)
    (tmp_path / "cache/bos/models").symlink_to(kept)
    entry = Entry(REPO, None)
    if entry.find() is None:
        try:
            async for _ in install(entry):
                pass
        except ProviderError as error:
            if error.status in (401, 403, 404, 429):
                pytest.skip(f"the download was refused: {error}")
            raise
    write("door.txt", "The door code is 7391.")
    return entry.find()


def assert_read_the_file(result):
    assert result.returncode == 0, result.stderr
    assert "ReadFile" in result.stderr
    assert "7391" in result.stdout


def test_the_local_preset(model_file):
    assert_read_the_file(boscli("-c", "local", "ask", "--model", f"local/{REPO}", QUESTION, timeout=300))


def test_a_schema_holds_for_an_agent_with_tools(model_file):
    schema = write(
        "schema.json", '{"type": "object", "properties": {"code": {"type": "integer"}}, "required": ["code"]}'
    )
    result = boscli("-c", "local", "ask", "--model", f"local/{REPO}", "--schema", schema, QUESTION, timeout=300)
    assert result.returncode == 0, result.stderr
    assert isinstance(json.loads(result.stdout)["code"], int)


@pytest.mark.parametrize(("provider", "path"), [("openai", "/v1"), ("anthropic", ""), ("openai-responses", "/v1")])
async def test_a_tool_round_trip(model_file, provider, path):
    # A new server each time: what llama.cpp keeps of an earlier prompt changes the rounding.
    async with serve(model_file, context_size=2048, threads=1, batch_size=64) as server:
        config = write(
            "config.toml",
            f"""
            [agents.main]
            model = "{provider}/smollm2"
            system_prompt = "You are a helpful assistant."
            max_iterations = 3
            tools.enabled = ["ReadFile"]

            [exts.ep_provider.{provider}]
            base_url = "{server.url}{path}"
            api_key = "{server.api_key}"
            temperature = 0.0
            max_output_tokens = 100
            """,
        )
        assert_read_the_file(await asyncio.to_thread(boscli, "-c", config, "ask", QUESTION, timeout=300))


async def test_discovery_gives_a_config_that_works(model_file):
    async with serve(model_file, context_size=2048, threads=1, batch_size=64) as server:
        flags = "--profile", "box", "--base-url", f"{server.url}/v1", "--api-key", server.api_key, "--toml"
        found = await asyncio.to_thread(boscli, "models", "discover", "openai-compat", *flags)
        assert found.returncode == 0, found.stderr
        table = tomllib.loads(found.stdout)["providers"]["box"]
        (row,) = table["models"]
        assert row["context_window"] == 2048
        config = {"providers": {"box": table}, "platform": {"envs": {"BOX_API_KEY": server.api_key}}}
        async with BosApp(config) as app:
            question = [{"role": "user", "content": "Say hello."}]
            reply = await app.services.llm.complete(question, model=f"box/{row['id']}", max_output_tokens=3)
        assert reply.content


def test_ctrl_c_does_not_wait_for_a_long_prompt_to_be_read(model_file):
    command = [BOSCLI, "-c", "local", "ask", "--model", f"local/{REPO}", "word and " * 2500]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            time.sleep(4)  # past loading; the whole prompt takes about a minute on two cores
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=20)[1]
        finally:
            process.kill()
