import os
import socket
import stat

import pytest
from msgspec import Struct

from kdpnode.address import format_address, parse_address
from kdpnode.errors import BadInput, KdpError
from kdpnode.storage import home as homes
from kdpnode.storage.home import Home, default_home
from kdpnode.storage.private import load, locked, save, write_private


class Note(Struct):
    text: str
    format: int = 1


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_saved_value_comes_back_and_only_its_owner_can_read_it(tmp_path):
    path = tmp_path / "a" / "b" / "note.json"
    assert load(path, Note) is None
    save(path, Note("héllo"))
    assert load(path, Note) == Note("héllo")
    assert [mode(path), mode(path.parent), mode(path.parent.parent)] == [0o600, 0o700, 0o700]


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    path = tmp_path / "file"
    write_private(path, b"old")
    with pytest.raises(KdpError, match="already exists"):
        write_private(path, b"new", replace=False)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(KdpError, match="No space left"):
        write_private(path, b"new")
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"format": 2, "text": ["another shape"]}', "Upgrade"),
        (b"", "damaged"),
        (b'{"text": "cut sho', "damaged"),
        (b'{"text": 1}', "damaged"),
        (b'{"text": "\xff"}', "damaged"),
        pytest.param(b'{"x":' + b"[" * 100_000, "damaged", id="deep"),
    ],
)
def test_an_unreadable_file_is_named_and_left_alone(tmp_path, content, cause):
    path = tmp_path / "note.json"
    path.write_bytes(content)
    with pytest.raises(KdpError, match=rf"note\.json.*{cause}"):
        load(path, Note)
    assert path.read_bytes() == content


def test_a_folder_has_one_holder_at_a_time(tmp_path):
    with locked(tmp_path), pytest.raises(KdpError, match="busy"), locked(tmp_path, if_busy="busy"):
        pass
    with locked(tmp_path, if_busy="busy"):
        pass


def test_a_deep_home_gets_a_short_socket_of_its_own(tmp_path):
    deep = tmp_path / ("d" * 120)
    deep.mkdir()
    (tmp_path / "link").symlink_to(deep)
    path = Home(deep).socket
    assert path == Home(tmp_path / "link").socket != Home(deep / "other").socket
    assert mode(path.parent) == 0o700
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.unlink()
    assert Home("/short").socket.parent == Home("/short").path


def test_a_socket_folder_that_others_can_enter_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(homes, "SHORT_SOCKETS", tmp_path)
    home = Home(tmp_path / ("d" * 120))
    folder = home.socket.parent
    folder.chmod(0o777)
    with pytest.raises(KdpError, match="only you"):
        _ = home.socket
    folder.rmdir()
    (tmp_path / "elsewhere").mkdir(mode=0o700)
    folder.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(KdpError, match="only you"):
        _ = home.socket


def test_the_environment_picks_the_default_home(tmp_path, monkeypatch):
    monkeypatch.setenv("KDP_HOME", str(tmp_path))
    assert default_home().path == tmp_path
    monkeypatch.setenv("KDP_HOME", "")
    assert default_home().path.name == "kdpnode"


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("192.0.2.1:7420", ("192.0.2.1", 7420)),
        ("[2001:DB8:0::1]:1", ("2001:db8::1", 1)),
        ("[fe80::1%eth0]:65535", ("fe80::1%eth0", 65535)),
        (" Pi.Example.org:0 ", ("pi.example.org", 0)),
        ("bücher.example:1", ("xn--bcher-kva.example", 1)),
    ],
)
def test_addresses_are_read_and_written(text, address):
    assert parse_address(text) == address == parse_address(format_address(*address))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "7420",
        "pi",
        "pi:",
        "pi:65536",
        "pi:-1",
        "::1:7420",
        "[pi]:1",
        "10.1:1",
        "1.2.3.256:1",
        "a b:1",
        "a\n:1",
        "a..b:1",
        "http://pi:1",
        "a." * 200 + "b:1",
    ],
)
def test_what_is_not_an_address_is_refused(text):
    with pytest.raises(BadInput):
        parse_address(text)


def test_a_default_host_completes_a_bare_port():
    for text in ("2947", ":2947"):
        assert parse_address(text, default_host="localhost") == ("localhost", 2947)
