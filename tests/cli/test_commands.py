"""The commands that talk to a node, against the real server."""

import json
import os
import signal
import subprocess
import sys
from datetime import date
from functools import partial

import pytest
import trio
from click.testing import CliRunner

from kdpnode.cli.main import main
from kdpnode.errors import ProviderFailed
from kdpnode.geometry.sphere import Point
from kdpnode.schema import Near, Query
from tests.api.served import a_status, served
from tests.support.programs import invoke


@pytest.fixture
async def api():
    async with served() as running:
        yield running


async def kdp(api, *words, stdin=None):
    command = partial(invoke, "--home", api.home.path, *words, stdin=stdin)
    return await trio.to_thread.run_sync(command)


def as_process(api, *words, python=()):
    return [sys.executable, *python, "-m", "kdpnode", "--home", api.home.path, *words]


@pytest.mark.parametrize(
    ("words", "move"),
    [
        ("-33.87,151.21", (-33.87, 151.21, None)),
        ("39.9, 116.4", (39.9, 116.4, None)),
        ("-34.6, -58.4 --ttl 60", (-34.6, -58.4, 60)),
        ("--json geo:48.2,16.37", (48.2, 16.37, None)),
        ("-", (1.5, 2.5, None)),
    ],
)
async def test_a_position_works_as_typed(api, words, move):
    assert (await kdp(api, "position", *words.split(), stdin="1.5,2.5\n")).exit_code == 0
    assert api.node.moves == [move]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("position 91.9123,116.4", "latitude"),
        ("position 39.9123,116.4 --tll 5", "--ttl"),
        ("position 39.9123,116.4 --ttl nan", "finite"),
        ("run --position 91.9123, -116.9123", "latitude"),
        ("run --position=91.9123, -116.9123", "latitude"),
        ("run --position 39.9123,116.4 --gpsd", "only one"),
        ("run --advertise localhost:0", "port"),
        ("run --atlas-budget lots", "32MiB"),
        ("run --atlas-budget 32", "at least"),
        ("run --proxy localhost:9050", "socks5://"),
        ("run --http-host kdp.example.org", "needs --http"),
        ("run --http 0 --http-host https://kdp.example.org/", "name alone"),
        ("query stars>3", "KEY=VALUE"),
        ("query 39.9123,116.4", "no coordinates"),
        ("query --near 91.9123,116.4", "latitude"),
        ("query --open-at soon", "date and time"),
        ("query --open-now --open-at 18:30", "not both"),
        ("query --along /no/such/file", "no file"),
        ("query --watch --format gpx", "--watch prints"),
        ("query lat=39.9123 lon=116.4", "no coordinates"),
        ("query a=\udcff", "UTF-8"),
        ("query --within 51km", "at most 50km"),
        ("charter apply /no/such/file", "does not exist"),
    ],
)
async def test_a_mistake_is_explained_and_not_repeated(api, words, cause):
    result = await kdp(api, *words.split())
    assert result.exit_code != 0 and result.stdout == ""
    assert cause in result.stderr and "9123" not in result.stderr
    assert api.node.moves == api.node.queries == []


async def test_queries_reach_the_node_with_their_defaults(api):
    assert "Hidden among 31 peers" in (await kdp(api, "query", "a=b|c", "food")).stdout
    assert "2.5 km  peer" in (await kdp(api, "query", "--nearest", "3", "--explain")).stdout
    result = await kdp(api, "query", "--within", "1.5km", "--provider", "osm", "--json")
    assert json.loads(result.stdout)["features"][0]["properties"]["name"] == "Café"
    assert api.node.queries == [
        Query(where=["a=b|c"], text="food", within_m=1000, describe=True),
        Query(nearest=3, describe=True, explain=True),
        Query(within_m=1500, provider="osm"),
    ]


async def test_every_option_of_a_query_reaches_the_node(api, tmp_path):
    route = tmp_path / "route.gpx"
    route.write_text('<gpx><rte><rtept lat="1" lon="2"/><rtept lat="3" lon="4"/></rte></gpx>')
    words = ["--near", "-33.9,151.2", "--open-at", "9:30", "--max-age", "1h", "--format", "gpx"]
    assert "<name>Café</name>" in (await kdp(api, "query", *words)).stdout
    words = ["--along", route, "--open-now", "--format", "csv", "--show", "name,id"]
    assert (await kdp(api, "query", *words)).stdout.splitlines()[
        1
    ] == '39.9,116.4,212.4,"Café","n0"'
    line = {"type": "LineString", "coordinates": [[2, 1], [4, 3]]}
    assert api.node.queries == [
        Query(
            near=Near(-33.9, 151.2), open_at=f"{date.today()}T09:30", max_age_s=3600, within_m=1e3
        ),
        Query(along=line, open_at="now", within_m=1000),
    ]


async def test_categories_are_printed_as_conditions(api):
    shown = (await kdp(api, "categories")).stdout
    assert "3  category=cafe\\|bar" in shown and "3  category=*" in shown
    assert "category=*" not in (await kdp(api, "categories", "category")).stdout
    assert "No place here has `shop`" in (await kdp(api, "categories", "shop")).stdout


async def test_a_watch_prints_a_line_for_each_move(api):
    words = as_process(api, "query", "--watch", "--json")
    start = partial(trio.run_process, words, stdout=subprocess.PIPE, check=False)
    async with trio.open_nursery() as nursery:
        process = await nursery.start(start)
        for name in "Café", "Bar":
            line = await process.stdout.receive_some()
            assert json.loads(line)["features"][0]["properties"]["name"] == name
            api.node.names = ["Bar"]
            await api.node.set_position(Point(1, 2), ttl_s=None, source="api")
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130


async def test_a_providers_error_stays_text(api):
    api.node.failure = ProviderFailed("places said \x1b]0;x\x07")
    result = await kdp(api, "query")
    assert (result.exit_code, result.stderr) == (1, "Error: places said \\x1b]0;x\\x07\n")


@pytest.mark.parametrize(
    ("changes", "first_line"),
    [
        ({}, "Protected: queries stay on this device, and its region hides among 31 peers."),
        ({"k": 1}, "Queries stay on this device, but k = 1 is no crowd: the provider learns"),
        ({"k": 3}, "Queries stay on this device, but k = 3 is a small crowd"),
        ({"hidden_among": 19}, "Queries stay on this device, and are answered from the tiles"),
        ({"ready": False, "reason": "no position"}, "Not ready. Queries are refused: no p"),
        ({"mechanism": "paper"}, "Not protected. The paper mechanism is for experiments"),
    ],
)
async def test_status_opens_with_whether_you_are_protected(api, changes, first_line):
    api.node.shown = a_status(**changes)
    shown = (await kdp(api, "status")).stdout
    assert shown.startswith(first_line)
    assert ("39.9123" in shown) == (api.node.shown.mechanism != "paper")


@pytest.mark.parametrize("command", ["query", "status"])
async def test_everyday_commands_import_nothing_heavy(api, command):
    process = as_process(api, command, python=["-X", "importtime"])
    done = await trio.run_process(process, capture_stdout=True, capture_stderr=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert "kdpnode.client" in imported
    assert not imported & {"trio", "anyio", "numpy", "cryptography", "httpx", "ssl", "logging"}


async def test_a_closed_pipe_ends_quietly(api):
    reader, writer = os.pipe()
    os.close(reader)
    done = await trio.run_process(
        as_process(api, "query"), stdout=writer, capture_stderr=True, check=False
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


async def test_ctrl_c_ends_quietly(api):
    api.node.hold = trio.Event()
    start = partial(trio.run_process, as_process(api, "query"), stderr=subprocess.PIPE, check=False)
    async with trio.open_nursery() as nursery:
        process = await nursery.start(start)
        await api.node.asked.wait()
        process.send_signal(signal.SIGINT)
        said = b"".join([chunk async for chunk in process.stderr])
    assert (process.returncode, said) == (130, b"\n")


def test_home_after_the_command_is_told_where_it_goes():
    result = CliRunner().invoke(main, ["status", "--home", "somewhere"])
    assert result.exit_code == 2
    assert "before the command" in result.stderr


def test_a_demo_too_small_to_hide_in_starts_nothing():
    result = CliRunner().invoke(main, ["demo", "--nodes", "5"])
    assert result.exit_code == 1
    assert "hides among 20" in result.stderr and "Started" not in result.stderr


def test_the_shell_completes_commands_and_options():
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        env = {"_KDP_COMPLETE": "bash_complete", **words}
        return CliRunner().invoke(main, env=env).stdout.split()

    assert "_KDP_COMPLETE" in CliRunner().invoke(main, ["completion", "zsh"]).stdout
    assert complete("kdp st") == ["plain,status"]
    assert complete("kdp query --neare") == ["plain,--nearest"]
