import asyncio

import pytest

from bos import testing
from bos.core import Envelope, StoreError
from bos.core.cluster import Cluster
from bos.exts.postgres import cluster_news
from support.postgres_nodes import SERVICES, Nodes, soon


class TestContract(testing.MailRouteContract):
    extension = SERVICES
    name = "PostgresMailRoute"

    @pytest.fixture(autouse=True)
    def database(self, dsn):
        self.settings = {"dsn": dsn}


def cluster(dsn):
    return Nodes("mail_route", "PostgresMailRoute", dsn)


async def connected(route):
    news = route.news()
    assert await soon(anext(news)) is None
    return news


def channel(route, name, log):
    """Work that reads mail, and never acknowledges it."""

    async def work():
        log.put_nowait(f"{name} leads")
        try:
            while True:
                log.put_nowait(f"{name} got {(await route.bind('channel').receive()).content}")
        finally:
            log.put_nowait(f"{name} stops")

    return route.lead("channel", work)


async def entries(log, count):
    return [await soon(log.get()) for _ in range(count)]


async def test_any_json_goes_to_any_address_on_another_node(dsn):
    async with cluster(dsn) as node:
        one, two, awkward = await node(), await node(), "\0 \ud800" + "é" * 9000
        waiting = node.start(two.bind(awkward).receive())
        await one.deliver(sent := Envelope(awkward, awkward, {awkward: [awkward]}, awkward))
        assert (await soon(waiting))[:4] == sent[:4]
        with pytest.raises(StoreError, match="Mail must be plain JSON"):
            await one.deliver(Envelope("a", "b", object()))


async def test_mail_whose_commit_went_unanswered_comes_once(postgres_server, dsn):
    async with cluster(dsn) as node:
        line = await node.line(postgres_server)
        box = (await node(dsn=line.dsn)).bind("a", peer="a")
        line.lose_answer = b"bos_mail_deliver"
        await asyncio.gather(*(box.send(number) for number in range(3)))
        assert line.lose_answer is None
        assert [(await soon(box.receive())).content for _ in range(3)] == [0, 1, 2]


async def test_news_of_any_size_reaches_only_the_others_in_order(dsn):
    async with cluster(dsn) as node:
        one, two = await node(), await node()
        assert isinstance(one, Cluster)
        own, first, second = await connected(one), await connected(two), await connected(two)
        sent = ["same", "same", "x" * 100_000, {"\0\n": "\ud800 😀" * 9000}, *range(2000)]
        for news in sent:
            one.broadcast(news)
            await asyncio.sleep(0)
        for reader in first, second:
            assert [await soon(anext(reader)) for _ in sent] == sent
        two.broadcast("answer")
        assert await soon(anext(own)) == "answer"


async def test_a_full_buffer_drops_news_and_says_so(dsn, monkeypatch):
    monkeypatch.setattr(cluster_news, "BUFFER_BYTES", 100)
    async with cluster(dsn) as node:
        one, news = await node(), await connected(await node())
        for number in range(1000):
            one.broadcast(number)
        heard = [await soon(anext(news))]
        while heard[-1] != 999:
            heard.append(await soon(anext(news)))
        assert heard == [None, *range(heard[1], 1000)]
        assert len(heard) < 100


async def test_a_leader_that_is_cut_off_stops_before_another_starts_and_reads_its_mail(postgres_server, dsn):
    async with cluster(dsn) as node:
        line, log = await node.line(postgres_server), asyncio.Queue()
        one, two = await node(dsn=line.dsn, takeover_seconds=1), await node(takeover_seconds=1)
        await two.deliver(Envelope("a", "channel", "hello"))
        node.start(channel(one, "one", log))
        assert await entries(log, 2) == ["one leads", "one got hello"]
        second = node.start(channel(two, "two", log))
        line.passing.clear()
        assert await entries(log, 3) == ["one stops", "two leads", "two got hello"]
        line.passing.set()
        second.cancel()
        assert await entries(log, 3) == ["two stops", "one leads", "one got hello"]


async def test_failing_work_raises_and_gives_up_its_name(dsn):
    async def fail():
        raise RuntimeError("on purpose")

    async with cluster(dsn) as node:
        one, two = await node(), await node()
        for route in one, two, one:
            with pytest.raises(RuntimeError, match="on purpose"):
                await soon(route.lead("name", fail))


async def test_mail_news_and_leading_come_back_after_a_restart(postgres_server, dsn):
    async with cluster(dsn) as node:
        one, two, log = await node(takeover_seconds=10), await node(), asyncio.Queue()
        news = await connected(one)
        node.start(channel(one, "one", log))
        assert await entries(log, 1) == ["one leads"]
        await asyncio.to_thread(postgres_server.halt)
        try:
            assert await entries(log, 1) == ["one stops"]
            node.start(two.deliver(Envelope("a", "channel", "hello")))
        finally:
            await asyncio.to_thread(postgres_server.start)
        assert await entries(log, 2) == ["one leads", "one got hello"]
        assert await soon(anext(news)) is None
        two.broadcast("back")
        assert await soon(anext(news)) == "back"
