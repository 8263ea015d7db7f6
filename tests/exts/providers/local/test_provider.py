"""GGUF files, the server's life and its errors, with the tiny model."""

import asyncio
import os
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from bos.core import BosError
from bos.sdk import BosApp
from support.commands import boscli

pytest.importorskip("xllamacpp", reason="the local extra is not installed")

from bos.exts.providers.local import _server
from bos.exts.providers.local._cache import Entry
from bos.exts.providers.local._template import choose_template


def app_for(model, **settings):
    config = {
        "agents": {"main": {"model": f"local/{model}", "tools": {"enabled": []}}},
        "exts": {"ep_provider": {"local": {"threads": 1, **settings}}},
    }
    return BosApp(config, bos_dir=".bos")


async def answer(model, prompt="hi", **settings):
    async with app_for(model, **settings) as app:
        return (await app.agent("main").run("chat", prompt)).output


@pytest.mark.parametrize(
    ("place", "name"),
    [("a/m.gguf", "{cwd}/a/m.gguf"), ("home/m.gguf", "~/m.gguf"), (".bos/a/m.gguf", "a/m.gguf"), ("m.gguf", "m.gguf")],
)
async def test_where_a_file_is_found(make_gguf, tmp_path, monkeypatch, place, name):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    await make_gguf(place)
    assert await answer(name.format(cwd=tmp_path)) == "ok"


async def test_a_file_beside_the_config_is_found_when_state_is_elsewhere(make_gguf):
    await make_gguf(".bos/m.gguf")
    config = {**app_for("m.gguf").workspace.config, "options": {"data_directory": "../state"}}
    async with BosApp(config, bos_dir=".bos") as app:
        assert (await app.agent("main").run("chat", "hi")).output == "ok"


def test_models_are_kept_in_the_cache_that_the_user_chose(monkeypatch, tmp_path):
    monkeypatch.setenv("BOS_GLOBAL_DATA", str(tmp_path / "data"))
    assert Entry("a/b", None).folder == tmp_path / "data/cache/models/a/b"


async def test_chats_share_one_server_which_needs_its_key_and_ends_with_the_app(make_gguf, monkeypatch):
    urls = []
    describe = _server.Server
    monkeypatch.setattr(_server, "Server", lambda url, *rest: urls.append(url) or describe(url, *rest))
    async with app_for(await make_gguf("m.gguf")) as app:
        results = await asyncio.gather(*(app.agent("main").run(chat, "hi") for chat in "abc"))
        assert [result.output for result in results] == ["ok"] * 3
        (url,) = urls
        assert url.startswith("http://127.0.0.1:")
        with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
            urllib.request.urlopen(f"{url}/v1/chat/completions", b"{}")
        refusal.value.close()
    with pytest.raises(urllib.error.URLError, match="refused"):
        urllib.request.urlopen(f"{url}/health")


async def test_openai_settings_do_not_apply(make_gguf, server):
    assert await answer(await make_gguf("m.gguf")) == "ok"
    assert server.requests == []


async def test_a_missing_file():
    with pytest.raises(BosError, match=r"no model file at .*\.bos/models/absent\.gguf or "):
        await answer("models/absent.gguf")


@pytest.mark.parametrize(("kept", "message"), [(0, "not a GGUF file"), (100, "damaged"), (-1000, "damaged")])
async def test_a_corrupt_file_gives_one_line(make_gguf, config, kept, message):
    path = await make_gguf("m.gguf")
    path.write_bytes(path.read_bytes()[:kept])
    result = boscli("-c", config, "ask", "--model", f"local/{path}", "hi")
    assert result.returncode > 0
    (line,) = result.stderr.splitlines()
    assert message in line


async def test_a_prompt_longer_than_the_context(make_gguf):
    with pytest.raises(BosError, match=r"prompt has \d+ tokens, but the local model's context holds 512"):
        await answer(await make_gguf("m.gguf"), "word " * 200, context_size=512)


async def test_an_image(make_gguf):
    prompt = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    with pytest.raises(BosError, match="text only"):
        await answer(await make_gguf("m.gguf"), prompt)


async def test_a_setting_out_of_range():
    with pytest.raises(BosError, match=r"local\.threads: must be from 1 to 512"):
        await answer("m.gguf", threads=9999)


@pytest.mark.parametrize(
    ("own", "replaced", "shows_tools"),
    [
        (None, True, True),
        ("<|im_start|>{{ tools | tojson }}", False, True),
        ("{{ messages[0].content }}", False, False),
    ],
)
async def test_only_smollm2s_template_is_replaced(make_gguf, own, replaced, shows_tools):
    template = choose_template(await make_gguf("m.gguf", own))
    assert (bool(template.replacement), template.shows_tools) == (replaced, shows_tools)


async def test_the_user_is_told_when_a_model_cannot_see_its_tools(make_gguf, config):
    path = await make_gguf("m.gguf", "{% for m in messages %}{{ m.content }}{% endfor %}")
    config.write_text(config.read_text().replace("[]", '["ReadFile"]'))
    assert "cannot call tools" in boscli("-c", config, "ask", "--model", f"local/{path}", "hi").stderr


def test_without_the_extra_the_error_says_how_to_install_it(config):
    Path("sitecustomize.py").write_text(
        "import sys; sys.modules.update(dict.fromkeys(['xllamacpp', 'gguf', 'huggingface_hub', 'numpy']))"
    )
    result = boscli("-c", config, "ask", "--model", "local/acme/tiny", "hi", env={**os.environ, "PYTHONPATH": "."})
    assert result.returncode > 0
    (line,) = result.stderr.splitlines()
    assert 'boscli ext install "bos-framework[local]"' in line
