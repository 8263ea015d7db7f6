import os
from pathlib import Path

import pytest

from support.postgres import MISSING, PostgresServer, binaries


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.xdist_group("postgres"))


@pytest.fixture(scope="session")
def postgres_server():
    if not binaries():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(MISSING)
    with PostgresServer() as server:
        yield server


@pytest.fixture
def dsn(postgres_server):
    return postgres_server.new_database()
