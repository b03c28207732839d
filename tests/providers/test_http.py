import gzip
import logging
import socket
import traceback
import tracemalloc
from functools import partial

import pytest
import trio

from kdpnode.errors import BadInput, ProviderFailed
from kdpnode.geometry.sphere import Box
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers import session
from kdpnode.providers.provider import Busy, TooLarge
from kdpnode.providers.registry import make_provider, read_api_key
from tests.support.faulty_provider import FAULTS, faulty_provider, hangs_up, status
from tests.support.proxies import SOURCE, proxy_server
from tests.support.waiting import PATIENCE_S, until

BOX = Box(20.125, 10.125, 20.875, 10.875)
SECRET = "s3cr3t+key"


def healthy(request):
    request.send(request.page())


def city(mock, **options):
    return make_provider(ProviderSpec("city", "ogc", mock.url), **options)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("fails", "HTTP 500"),
        ("sends_html", "Please log in"),
        ("hangs_up", "broke the connection"),
        ("cuts_short", "cut its reply short"),
        ("cuts_short_without_length", "cut short"),
        ("leaves_one_out", "announced 5 places and sent 4"),
        ("fails_on_second_page", "HTTP 502"),
    ],
)
async def test_a_fault_is_an_error_that_names_it_and_passes(mock, cafes, fault, cause):
    provider, mock.respond = city(mock), FAULTS[fault]
    with pytest.raises(ProviderFailed, match=f"provider city .*{cause}"):
        await provider.fetch((), BOX)
    mock.heal()
    assert (await provider.fetch((), BOX)).features == cafes


async def test_a_closed_port_is_named_as_such():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        provider = make_provider(
            ProviderSpec("city", "ogc", f"http://127.0.0.1:{closed.getsockname()[1]}/c")
        )
        with pytest.raises(ProviderFailed, match="cannot be reached: Connection refused"):
            await provider.fetch((), BOX)


@pytest.mark.parametrize(
    "target",
    [
        "http://{other}/collections/places/items",
        "//{other}/collections/places/items",
        "http://{own}@{other}/collections/places/items",
        "https://{own}/collections/places/items",
        "/collections/places-private/items",
        "/collections/places/../../admin",
        "/collections/places/%2e%2e/%2e%2e/admin",
        "http://[broken",
    ],
)
async def test_no_request_leaves_the_charters_url(mock, target):
    with faulty_provider() as other:
        href = target.format(own=mock.origin[7:], other=other.origin[7:])
        page = {"features": [], "links": [{"rel": "next", "href": href}]}
        mock.script(status(302, Location=href))
        with pytest.raises(ProviderFailed, match="redirect that leads outside"):
            await city(mock).fetch((), BOX)
        mock.script(page)
        with pytest.raises(ProviderFailed, match=r"next link|never end"):
            await city(mock).fetch((), BOX)
        assert not other.connections
    assert {seen.path.partition("?")[0] for seen in mock.requests} == {"/collections/places/items"}


async def test_redirects_within_the_collection_are_followed_a_few_times(mock, cafes):
    mock.script(status(307, Location="items/?bbox=20,10,21,11"), healthy)
    assert (await city(mock).fetch((), BOX)).features == cafes
    mock.script(status(307, Location="items"))
    with pytest.raises(ProviderFailed, match="redirects too many times"):
        await city(mock).fetch((), BOX)


async def test_requests_carry_nothing_of_the_device(mock, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password mine")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    mock.script(status(307, Location="items?bbox=20,10,21,11", Set_Cookie="who=1"), healthy)
    with faulty_provider() as proxy:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "")
        await city(mock).fetch((), BOX)
        assert not proxy.connections
    for request in mock.requests:
        assert set(request.headers) == {"Host", "User-Agent", "Accept", "Accept-Encoding"}
        assert request.headers["User-Agent"].startswith("kdpnode ")


async def test_cancelling_a_burst_leaves_the_provider_usable(mock, cafes):
    provider, mock.respond = city(mock), FAULTS["stalls"]
    async with trio.open_nursery() as nursery:
        for _ in range(6):
            nursery.start_soon(provider.fetch, (), BOX)
        await until(lambda: len(mock.requests) >= 6)
        nursery.cancel_scope.cancel()
    assert all(closed.wait(PATIENCE_S) for closed in mock.connections)
    mock.heal()
    assert (await provider.fetch((), BOX)).features == cafes


async def test_a_kept_connection_that_the_server_drops_is_dialled_again(mock, cafes):
    mock.script(status(307, Location="items?bbox=20,10,21,11"), hangs_up, healthy)
    assert (await city(mock).fetch((), BOX)).features == cafes


async def test_gzip_is_read_whole_or_not_at_all(mock):
    packed = gzip.compress(b'{"features": []}')
    mock.script(*(status(200, body, Content_Encoding="gzip") for body in (packed, packed[:-4])))
    assert (await city(mock).fetch((), BOX)).features == []
    with pytest.raises(ProviderFailed, match="does not decompress"):
        await city(mock).fetch((), BOX)


@pytest.mark.parametrize(
    ("text", "error"), [(b'{"id": 1},', TooLarge), (b"[1.5,2.5],", ProviderFailed)]
)
async def test_a_reply_is_not_inflated_past_the_limit(mock, monkeypatch, text, error):
    monkeypatch.setattr(session, "MAX_BYTES", 2**20)
    mock.script(status(200, gzip.compress(text * 3_000_000, 1), Content_Encoding="gzip"))
    tracemalloc.start()
    try:
        with pytest.raises(error):  # Smaller boxes do not help against one huge shape.
            await city(mock).fetch((), BOX)
        assert tracemalloc.get_traced_memory()[1] < 15_000_000
    finally:
        tracemalloc.stop()


async def test_a_providers_words_are_quoted_short_clean_and_without_the_box(mock):
    def echo(request):
        words = f"No\x1b[2J\n\u202eluck at {request.params['bbox']} in {request.path} " + "x " * 999
        request.send({"description": words}, 404)

    mock.script(echo)
    with pytest.raises(ProviderFailed, match="luck at … in …") as failure:
        await city(mock).fetch((), BOX)
    message = str(failure.value)
    assert message.isprintable()
    assert len(message) < 250
    assert "125" not in message


@pytest.mark.parametrize("line", [f"header X-Key: {SECRET}", f"\ufeffQuery key = {SECRET}\r\n"])
async def test_a_key_reaches_every_page_and_nothing_else(mock, tmp_path, caplog, line):
    caplog.set_level(logging.DEBUG)
    path = tmp_path / "city"
    provider = city(mock, api_key=lambda: read_api_key(path))
    path.write_text(line)  # After the provider was made.
    mock.script(
        status(307, Location="items?a=1", X_Echo=SECRET),
        {"features": [], "links": [{"rel": "next", "href": "items?offset=1"}]},
        status(401, f"bad key {SECRET}".encode()),
    )
    with pytest.raises(ProviderFailed, match=r"HTTP 401.*keys/city") as failure:
        await provider.fetch((("key", "other"),), BOX)
    assert [r.headers.get("X-Key") or r.params["key"] for r in mock.requests] == [SECRET] * 3
    shown = [caplog.text, repr(read_api_key(path)), *traceback.format_exception(failure.value)]
    assert "s3cr3t" not in "".join(shown)


def test_a_key_is_not_sent_across_the_internet_in_the_clear(tmp_path):
    (path := tmp_path / "city").write_text(f"query key={SECRET}")

    def key_for(url):
        spec = ProviderSpec("city", "ogc", url)
        return make_provider(spec, api_key=lambda: read_api_key(path)).service.read_key()

    assert key_for("https://example.org") and key_for("http://192.168.1.5")
    with pytest.raises(ProviderFailed, match="only over https"):
        key_for("http://example.org")


async def test_a_next_link_that_leaves_no_room_for_the_key_is_a_failure(mock, tmp_path):
    (path := tmp_path / "city").write_text(f"query key={'k' * 8000}")
    mock.script({"features": [], "links": [{"rel": "next", "href": "items?a=" + "b" * 60_000}]})
    with pytest.raises(ProviderFailed, match="too long"):
        await city(mock, api_key=lambda: read_api_key(path)).fetch((), BOX)


@pytest.mark.parametrize(
    "text", ["", SECRET, f"header A: {SECRET}\nB: 2", f"query a={SECRET}é", "query a=" + "b" * 9000]
)
async def test_a_bad_key_file_is_refused_without_showing_it(mock, tmp_path, text):
    (path := tmp_path / "city").write_text(text)
    with pytest.raises(ProviderFailed, match="must be one line") as failure:
        await city(mock, api_key=lambda: read_api_key(path)).fetch((), BOX)
    assert SECRET not in str(failure.value)
    assert not mock.requests


def test_no_key_file_means_no_key(tmp_path):
    assert read_api_key(tmp_path / "absent") is None


@pytest.mark.parametrize(
    ("reply", "wait_s"),
    [
        (status(429, Retry_After=120), 120),
        (status(429), 1),
        (status(504), 1),
        (status(500, Retry_After="9" * 400), 86_400),
        (
            status(
                503,
                Date="Mon, 01 Jan 2001 00:00:00 GMT",
                Retry_After="Mon, 01 Jan 2001 00:02:00 GMT",
            ),
            120,
        ),
        (status(200, {"error": {"code": 429, "message": "Slow down"}}), 1),
    ],
)
async def test_a_busy_service_is_asked_once_and_says_how_long_to_wait(mock, reply, wait_s):
    mock.script(reply)
    with pytest.raises(Busy, match="provider city answered HTTP") as busy:
        await city(mock).fetch((), BOX)
    assert (busy.value.wait_s, len(mock.requests)) == (wait_s, 1)


async def test_the_charters_contact_is_in_the_user_agent(mock):
    await city(mock, contact="club@example.org").fetch((), BOX)
    assert mock.requests[0].headers["User-Agent"].endswith("; club@example.org)")


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "http"])
async def test_the_provider_sees_only_the_proxy_which_resolves_its_name(
    mock, cafes, scheme, monkeypatch
):
    looked_up, resolve = [], socket.getaddrinfo

    def record(host, *args, **options):
        looked_up.append(host if isinstance(host, str) else host.decode())
        return resolve("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", record)
    mock.url = mock.url.replace("127.0.0.1", "places.localhost")
    with proxy_server("places.localhost") as proxy:
        fetched = await city(mock, proxy=f"{scheme}://{proxy.address}").fetch((), BOX)
    assert fetched.features == cafes
    assert proxy.asked == ["places.localhost"]
    assert "places.localhost" not in looked_up
    assert {seen.source for seen in mock.requests} == {SOURCE}


@pytest.mark.parametrize("scheme", ["socks5", "http"])
async def test_a_proxy_that_fails_is_never_bypassed(mock, scheme):
    with proxy_server() as refusing, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in refusing.address, f"127.0.0.1:{closed.getsockname()[1]}":
            with pytest.raises(ProviderFailed, match=r"through the proxy|HTTP 502"):
                await city(mock, proxy=f"{scheme}://{address}").fetch((), BOX)
    assert not mock.connections


async def test_a_server_that_speaks_no_socks_is_named_as_such(mock):
    async def answer(stream):
        await stream.send_all(b"HTTP/1.0 400 Bad Request\r\n\r\n")
        await stream.receive_some()

    async with trio.open_nursery() as nursery:
        [listener] = await nursery.start(partial(trio.serve_tcp, answer, 0, host="127.0.0.1"))
        with pytest.raises(ProviderFailed, match="not that kind of proxy"):
            await city(mock, proxy=f"socks5://127.0.0.1:{listener.socket.getsockname()[1]}").fetch(
                (), BOX
            )
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize(
    "proxy",
    [
        "",
        "127.0.0.1:9050",
        "socks4://127.0.0.1:1",
        "socks5://me:s3cr3t@127.0.0.1",
        "http://127.0.0.1:x",
    ],
)
def test_a_bad_proxy_is_refused_without_showing_it(mock, proxy):
    with pytest.raises(BadInput, match="a proxy is socks5://") as refusal:
        city(mock, proxy=proxy)
    assert "s3cr3t" not in str(refusal.value)
