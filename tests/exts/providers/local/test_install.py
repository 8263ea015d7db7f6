"""Downloads and conversions, by the real `boscli` from a hub on loopback."""

import contextlib
import json
import signal
import subprocess
from pathlib import Path

import pytest

from support.commands import BOSCLI, boscli
from support.waiting import wait_until

WEIGHTS = "model.safetensors"


@pytest.fixture
def ask(hub, config, tiny_files):
    hub.repos["acme/tiny"] = tiny_files
    return lambda model="acme/tiny": boscli("-c", config, "ask", "--model", f"local/{model}", "hi")


@pytest.fixture
def start(ask, config):
    with contextlib.ExitStack() as stack:

        def start():
            command = [BOSCLI, "-c", config, "ask", "--model", "local/acme/tiny", "hi"]
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(process.kill)
            return process

        yield start


def cached():
    return sorted(path.name for path in Path("cache/bos/models").glob("*/*/*/*"))


def starts(hub):
    return [start for name, start in hub.downloads if name == WEIGHTS]


def assert_answers(result):
    assert (result.returncode, result.stdout) == (0, "ok\n"), result.stderr


def assert_fails(result, message):
    assert result.returncode != 0
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_safetensors_are_converted_once_and_then_need_no_network(hub, ask):
    first = ask()
    assert_answers(first)
    assert "Downloading acme/tiny (249 kB)" in first.stderr
    assert cached() == ["model-Q8_0.gguf"]
    hub.stop()
    second = ask()
    assert_answers(second)
    assert "Downloading" not in second.stderr


async def test_two_names_of_one_gguf_file_share_a_download(hub, ask, make_gguf):
    hub.repos["acme/gguf"] = {"m-Q4_K_M.gguf": (await make_gguf("m.gguf")).read_bytes(), "m-Q8_0.gguf": b"other"}
    assert_answers(ask("acme/gguf"))
    assert_answers(ask("acme/gguf:q4_k_m"))
    assert hub.downloads == [("m-Q4_K_M.gguf", 0)]


async def test_a_split_model(hub, ask, make_gguf, tmp_path):
    import gguf

    whole = gguf.GGUFReader(await make_gguf("whole.gguf"))
    writer = gguf.GGUFWriter(tmp_path / "m-Q8_0.gguf", "llama", split_max_tensors=8)
    for name, field in whole.fields.items():
        if not name.startswith(("GGUF.", "general.")):
            writer.add_key_value(name, field.contents(), *field.types)
    for tensor in whole.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    hub.repos["acme/split"] = {f"Q8_0/{path.name}": path.read_bytes() for path in tmp_path.glob("m-*.gguf")}
    assert_answers(ask("acme/split"))
    assert cached() == ["m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"]


@pytest.mark.parametrize("faults", [["drop"], ["drop", "no ranges"]])
def test_a_dropped_connection_is_resumed(hub, ask, tiny_files, faults):
    hub.faults[WEIGHTS] = list(faults)
    assert_answers(ask())
    assert starts(hub) == [0, len(tiny_files[WEIGHTS]) // 2]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_download_is_resumed(hub, ask, start, ending):
    hub.faults[WEIGHTS] = ["stall"]
    process = start()
    wait_until(lambda: any(part.stat().st_size for part in Path("cache").rglob(f"{WEIGHTS}.part")))
    process.send_signal(ending)
    assert "Traceback" not in process.communicate(timeout=5)[1]
    assert_answers(ask())
    assert starts(hub)[1] > 0


def test_an_interrupted_conversion_starts_again_with_no_download(hub, ask, tiny_files):
    hub.faults[WEIGHTS] = ["damage"]
    ask()
    (folder,) = (path.parent for path in Path("cache").rglob("config.json"))
    (folder / WEIGHTS).write_bytes(tiny_files[WEIGHTS])
    (folder / "model-Q8_0.part").write_bytes(b"GGUF, cut short")
    hub.downloads.clear()
    assert_answers(ask())
    assert (hub.downloads, cached()) == ([], ["model-Q8_0.gguf"])


def test_a_damaged_download_is_discarded(hub, ask):
    hub.faults[WEIGHTS] = ["damage"]
    assert_fails(ask(), "arrived damaged")
    assert_answers(ask())


def test_a_deleted_model_is_fetched_again(ask):
    assert_answers(ask())
    next(Path("cache").rglob("*.gguf")).unlink()
    assert_answers(ask())


def test_two_processes_download_once(hub, start):
    hub.faults[WEIGHTS] = ["stall"]
    first = start()
    assert hub.stalled.wait(30)
    second = start()
    assert any("Waiting for another download" in line for line in second.stderr)
    hub.release.set()
    assert [process.communicate(timeout=30)[0] for process in (first, second)] == ["ok\n"] * 2
    assert starts(hub) == [0]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", {"architectures": ["Qwen2ForCausalLM"]}, "Qwen2ForCausalLM"),
        ("config.json", {"rope_scaling": {"factor": 8}}, "differs in rope_scaling"),
        ("config.json", {"rope_parameters": {"rope_type": "llama3"}}, "differs in rope_type"),
        ("config.json", {"hidden_size": "wide"}, "not as expected"),
        ("config.json", {"vocab_size": 300}, "another tokenizer"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, "another tokenizer"),
    ],
)
def test_other_families_are_refused_before_their_weights_are_fetched(hub, ask, tiny_files, name, change, message):
    tiny_files[name] = json.dumps(json.loads(tiny_files[name]) | change).encode()
    assert_fails(ask(), message)
    assert starts(hub) == []


def test_a_repository_with_no_model(hub, ask):
    hub.repos["acme/empty"] = {"README.md": b"hello"}
    assert_fails(ask("acme/empty"), "it has no config.json")


def test_an_unknown_repository(ask):
    assert_fails(ask("acme/absent"), "refused acme/absent (HTTP 401). Check the name.")
    assert not Path("cache/bos/models").exists()


def test_offline_mode(ask, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_fails(ask(), "Unset HF_HUB_OFFLINE")


def test_a_cache_that_cannot_be_written(ask):
    Path("cache/bos").mkdir(parents=True)
    Path("cache/bos/models").touch()
    assert_fails(ask(), "Could not keep acme/tiny in")
