"""A query that is answered again as the device moves."""

from contextlib import aclosing, closing

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from kdpnode.api import watch
from kdpnode.client import AsyncClient, Client
from kdpnode.errors import KdpError, NoPosition, UnknownProvider
from tests.api.served import request


def name_in(answer):
    return answer.features[0].properties["name"]


async def test_a_watch_follows_moves_and_outlasts_a_lost_fix(api):
    problems = []

    def recover(problem):
        problems.append(type(problem))
        api.node.failure, api.node.names = None, ["Found again"]
        client.position(3, 4)

    def follow():
        with closing(client.watch("cafe", on_problem=recover)) as answers:
            names = [name_in(next(answers))]
            client.position(1, 2)
            names.append(name_in(next(answers)))
            api.node.failure = NoPosition("no fix")
            client.position(2, 3)
            return [*names, name_in(next(answers))]

    with Client(api.home) as client:
        assert await trio.to_thread.run_sync(follow) == ["Café", "Café", "Found again"]
    assert problems == [NoPosition]


async def test_what_waiting_cannot_cure_is_raised(api):
    api.node.failure = UnknownProvider("no such provider")
    with pytest.raises(UnknownProvider):
        await anext(AsyncClient(api.home).watch(on_problem=print))
    with pytest.raises(KdpError, match="token"):
        await anext(AsyncClient(url=api.url, token="wrong").watch(on_problem=print))


async def test_an_answer_that_changes_unannounced_is_sent_and_the_same_one_is_not(api, mock_clock):
    async def next_line():
        await wait_all_tasks_blocked()
        mock_clock.jump(watch.MIN_INTERVAL_S)
        await wait_all_tasks_blocked()
        mock_clock.jump(watch.RECHECK_S)
        return await stream.receive_some()

    async with await trio.open_unix_socket(api.home.socket) as stream:
        await stream.send_all(request("GET", "/v1/watch?nearest=1"))
        await api.node.answered.wait()
        await wait_all_tasks_blocked()
        assert b"receipt" in await stream.receive_some()
        assert await next_line() == b"\n"
        api.node.names = ["Just opened"]
        assert b"Just opened" in await next_line()


async def test_hanging_up_ends_a_watch(api):
    await wait_all_tasks_blocked()
    tasks = trio.lowlevel.current_statistics().tasks_living
    async with aclosing(AsyncClient(api.home).watch()) as answers:
        assert name_in(await anext(answers)) == "Café"
    await wait_all_tasks_blocked(0.01)
    assert trio.lowlevel.current_statistics().tasks_living == tasks
