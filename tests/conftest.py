import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from bos.core.extensions.points import program_declarations
from bos.testing.environment import isolated_environment
from support.model_server import ModelServer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, since tests wait for disks, timers and servers."""
    return min((os.cpu_count() or 1) + 2, 12)


def pytest_collection_finish():
    # What the test modules imported lives to the end, and each full collection would walk through it again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, shared_cache, monkeypatch):
    """Run in an empty folder, where no test can reach the user's files, keys or models."""
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface")))
    for name in list(os.environ):
        if name.startswith("BOS_") or name.upper().endswith(("_API_KEY", "_BASE_URL", "_API_BASE", "_PROXY")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("BOS_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("BOS_GLOBAL_CONFIG", str(tmp_path_factory.mktemp("global")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared_cache))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # its threads spin whenever numpy is imported
    monkeypatch.chdir(tmp_path)
    # A decorator that runs in a test registers for the whole process.
    declared = dict(program_declarations)
    yield
    program_declarations.clear()
    program_declarations.update(declared)


@pytest.fixture(autouse=True)
def warm_isolated_apps(request, shared_cache, monkeypatch):
    """Each would start from an empty cache. They still do in the tests of `bos.testing` itself."""

    def with_shared_cache(home, variables):
        return isolated_environment(home, {"XDG_CACHE_HOME": str(shared_cache), **variables})

    if request.path.parent.name != "testing":
        monkeypatch.setattr("bos.testing.app.isolated_environment", with_shared_cache)


@pytest.fixture
def server(monkeypatch):
    """A scripted model server on loopback, which `openai/...` models reach."""
    with ModelServer() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "test-key")
        yield running
