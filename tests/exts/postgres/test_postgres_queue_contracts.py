import pytest

from bos import testing


class OnPostgres:
    extension = "bos.exts.postgres.services"

    @pytest.fixture(autouse=True)
    def database(self, dsn):
        self.settings = {"dsn": dsn, "takeover_seconds": 0.5}


class TestMailRoute(OnPostgres, testing.MailRouteContract):
    name = "PostgresMailRoute"


class TestJobRunner(OnPostgres, testing.JobRunnerContract):
    name = "PostgresJobRunner"


class TestJobQueue(OnPostgres, testing.JobQueueContract):
    name = "PostgresJobRunner"
