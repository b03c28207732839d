"""Running a network and joining it, through the commands."""

import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kdpnode.errors import BadInput, KdpError
from kdpnode.identity.authority import DAY_S
from kdpnode.identity.charter import open_charter
from kdpnode.identity.device import load_identity
from kdpnode.identity.invites import Invite, join
from kdpnode.identity.layers import Layer
from kdpnode.identity.network import open_network
from kdpnode.identity.settings import NetworkSettings
from kdpnode.storage.home import Home
from kdpnode.storage.private import load
from tests.support.owner import SHOPS, admit, charter_of, facts, files, kdp, refused


@pytest.fixture(autouse=True)
def network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KDP_HOME", str(tmp_path / "default"))
    kdp(f"network create --dir net {SHOPS} --attribution 'shops=© Us' -k 4")


def layers(line):
    listed = facts(f"network {line} --dir net")["charter"]["layers"]
    return [(each["filter"], each["within_m"], each["fresh_s"]) for each in listed]


def test_a_layer_stays_until_it_is_removed_or_its_provider_is():
    default, cafes = ({}, 50_000, 3600), {"kind": "a cafe", "wifi": None}
    assert layers("stand wifi 'kind=a cafe' --within 1.5km") == [default, (cafes, 1500, 3600)]
    assert layers("stand 'kind=a cafe' wifi=* --fresh 1h30m") == [default, (cafes, 1500, 5400)]
    assert "says this already" in kdp("network stand --dir net 'kind=a cafe' wifi").stdout
    assert layers("set -k 5") == [default, (cafes, 1500, 5400)]
    listed = kdp("network list --dir net").stdout.partition("Layer: ")[2].splitlines()[0]
    assert layers(f"stand {listed} --remove") == [default]

    for number in range(16):
        assert layers(f"stand kind={number} --nearest 2")[-1][1] == 50_000
    refused("network stand --dir net kind=bar", "at most 16")
    assert layers("set --provider maps=overpass:https://example.org") == [({}, 10_000, 86_400)]


def test_a_layer_with_a_literal_bar_can_be_removed():
    with open_network(Path("net")) as opened:
        opened.amend(NetworkSettings(layers=(Layer("shops", (("kind", "a|b"),), 500.0, 60.0),)))
    assert len(layers("stand kind=a|b --remove")) == 1


def test_with_no_pair_the_default_layer_is_changed_removed_and_restored():
    assert layers("stand --within 5km --fresh 2d") == [({}, 5000, 2 * DAY_S)]
    assert layers("stand --remove") == []
    assert layers("stand kind=cafe") == [({"kind": "cafe"}, 50_000, 3600)]
    refused("network stand --dir net --remove", "no such layer")
    assert layers("stand")[0] == ({}, 50_000, 3600)


def test_the_privacy_radius_may_rise_and_never_fall():
    assert facts("network list --dir net")["charter"]["privacy_radius_m"] == 1000
    assert facts("network set --dir net --privacy-radius 2km")["charter"]["version"] == 2
    refused("network set --dir net --privacy-radius 1km", "never fall")
    chosen = facts("network create --dir fine --privacy-radius 100m")["charter"]
    assert chosen["privacy_radius_m"] == 100


def test_invites_inherit_peers():
    devices = [admit("alice"), admit("bobby", "--peer Pi.example:1 --peer [::1]:2"), admit("carol")]
    assert [device.peers for device in devices] == [(), *[("pi.example:1", "[::1]:2")] * 2]
    listed = facts("network list --dir net")["devices"]
    assert [row["id"] for row in listed] == [device.credential.id.hex() for device in devices]
    assert (charter_of("carol").k, charter_of("carol").providers[0].attribution) == (4, "© Us")
    assert b"alice" not in devices[0].certificate
    assert all(path.stat().st_mode & 0o077 == 0 for path in files())


def test_each_printed_next_step_works():
    step = facts("network invite --dir net alice --out 'my invite'")["next"]
    assert "Next: kdp run" in kdp(step.removeprefix("kdp ")).stdout


def test_the_secret_is_made_on_the_device():
    alice = admit("alice")
    kdp("--home twin join alice.invite")
    assert load_identity(Home("twin")).secret != alice.secret
    holders = [path for path, content in files().items() if b64encode(alice.secret) in content]
    assert holders == [Path("alice/secret.json")]


def test_with_a_request_no_key_leaves_the_device():
    asked = facts("--home alice join --request first")
    assert facts("--home alice join --request again")["id"] == asked["id"]
    alice = admit("alice", "--request first")
    assert alice.credential.id.hex() == asked["id"]
    raw = b64encode(alice.signing_key.private_bytes_raw())
    assert [p for p, content in files().items() if raw in content] == [Path("alice/identity.json")]
    refused("network invite --dir net twin --request again --out x", "answered already")
    refused("--home other join alice.invite", "no keys")
    kdp("--home other join --request other.request")
    refused("--home other join alice.invite", "another device's keys")


def test_renewal_keeps_id_secret_and_peers():
    admit("alice")
    old = admit("bobby", "--days 10 --peer pi:1")
    assert facts("network list --dir net")["next"].startswith("kdp network renew --dir net bobby")
    kdp("network renew --dir net bobby --out renewal")
    assert load(Path("renewal"), Invite).keys is None
    assert facts("--home bobby join renewal")["renewed"]
    new = load_identity(Home("bobby"))
    assert new.credential.id == old.credential.id
    assert (new.secret, new.peers) == (old.secret, old.peers)
    assert new.credential.not_after > old.credential.not_after + 350 * DAY_S


def test_an_old_invite_undoes_neither_a_renewal_nor_a_charter():
    admit("alice", "--days 10")
    kdp("network set --dir net -k 9")
    Home("alice").charter_file.write_bytes(Path("net/charter.json").read_bytes())
    kdp("--home alice join alice.invite")
    assert charter_of("alice").k == 9
    with open_network(Path("net")) as opened:
        join(Home("alice"), opened.renew("alice", now=time.time() + 5), now=time.time())
    refused("--home alice join alice.invite", "older")


def test_joining_never_overwrites_another_identity():
    admit("alice")
    admit("bobby")
    kdp("network create --dir other")
    kdp("network invite --dir other alice --out foreign")
    refused("--home alice join bobby.invite", "already has an identity")
    refused("--home alice join foreign", "already has an identity")
    refused("--home alice network create --join", "already has an identity")


def test_a_lost_secret_is_never_replaced():
    admit("alice")
    Home("alice").secret_file.unlink()
    with pytest.raises(KdpError, match=r"secret\.json is missing"):
        load_identity(Home("alice"))
    refused("--home alice join alice.invite", "secret.json is missing")


def test_an_expired_invite_is_refused_and_blames_the_clock_too():
    kdp("network invite --dir net alice --days 1 --out invite")
    with pytest.raises(BadInput, match=r"expired.*clock"):
        join(Home("alice"), load(Path("invite"), Invite), now=time.time() + 2 * DAY_S)
    assert not Path("alice").exists()


def test_revoking_signs_a_charter_and_frees_the_name():
    alice = admit("alice")
    assert "kdp charter apply net/charter.json" in kdp("network revoke --dir net alice").stdout
    kdp("network revoke --dir net alice")
    charter = open_charter(Path("net/charter.json").read_bytes(), alice.authority)
    assert (charter.version, charter.revoked) == (2, {alice.credential.id})
    refused("network renew --dir net alice --out x", "revoked")
    kdp("network invite --dir net alice --out second")
    assert [d["state"] for d in facts("network list --dir net")["devices"]] == ["revoked", "valid"]


def test_set_changes_only_what_it_is_given():
    charter = facts("network set --dir net -k 7")["charter"]
    assert (charter["version"], charter["k"], len(charter["providers"])) == (2, 7, 1)
    assert facts("network set --dir net -k 7 --mechanism cohort")["charter"] == charter
    osm = "--provider osm=overpass:https://example.org/api/interpreter"
    providers = facts(f"network set --dir net {osm} {SHOPS}")["charter"]["providers"]
    assert [(p["name"], p["attribution"]) for p in providers] == [("osm", None), ("shops", "© Us")]
    assert "Removed the provider shops" in kdp(f"network set --dir net {osm}").stdout


def test_one_provider_is_added_changed_or_removed_without_the_others():
    def providers(options):
        listed = facts(f"network set --dir net {options}")["charter"]["providers"]
        return [(each["name"], each["kind"], each["attribution"]) for each in listed]

    shops, weather = ("shops", "ogc", "© Us"), ("weather", "point", None)
    kdp("network stand --dir net kind=cafe")
    assert providers("--add-provider weather=open-meteo") == [shops, weather]
    assert providers("--add-provider shops=ogc:https://example.org/moved") == [shops, weather]
    assert layers("list") == [({}, 50_000, 3600), ({}, 0, 3600), ({"kind": "cafe"}, 50_000, 3600)]
    refused("network stand --dir net kind=cafe --provider weather", "point service")
    assert providers("--remove-provider shops") == [weather]
    assert layers("list") == [({}, 0, 3600)]


def test_met_norway_is_never_left_without_a_contact():
    refused("network set --dir net --add-provider met-norway", "--contact")
    made = facts("network set --dir net --add-provider met-norway --contact me@example.org")
    assert made["charter"]["contact"] == "me@example.org"
    refused("network set --dir net --contact ''", "--contact")


def test_a_device_is_revoked_by_its_id_too():
    alice, bobby = admit("alice").credential.id.hex(), admit("bobby").credential.id.hex()
    assert "(alice)" in kdp(f"network revoke --dir net {alice.upper()}").stdout
    assert "(bobby)" in kdp(f"network revoke --dir net {bobby[:8]}").stdout
    charter = facts(f"network revoke --dir net {'ab' * 16}")["charter"]
    assert charter["revoked"] == sorted([alice, bobby, "ab" * 16])
    refused("network revoke --dir net abababab", "0 devices")
    refused(f"network revoke --dir net {charter['network']}", "network's id")


def test_joining_says_what_other_members_can_learn():
    kdp("network invite --dir net alice --out invite")
    assert "heads see a point about 1.5 km off" in kdp("join invite").stdout


def test_paper_says_that_it_is_for_experiments():
    for line in [
        "network create --dir lab --mechanism paper",
        "network invite --dir lab alice --out invite",
        "network list --dir lab --json",
        "join invite",
    ]:
        assert "for experiments" in kdp(line).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("network create --dir net", "already holds"),
        ("network create --dir new -k 0", "between 1 and 200"),
        ("network create --dir new --provider shops=https://example.org", "NAME=ogc:URL"),
        ("network create --dir new --attribution nobody=x", "no such provider"),
        ("network create --dir new --provider w=point:https://example.org/{lat}", "{lon}"),
        ("network create --dir new --provider w=point:https://{lat}.example/{lon}", "its host"),
        ("network create --dir new --contact '(me)'", "a contact is"),
        ("network create", "--dir, or --join"),
        ("network set --dir net", "what to change"),
        ("network set --dir net --remove-provider maps", "It has: shops"),
        ("network set --dir net --mechanism paper", "cannot change"),
        ("network stand --dir net kind=bar --provider maps", "It has: shops"),
        ("network stand --dir net kind=\udcff", "UTF-8"),
        ("network stand --dir net kind=bar --remove", "no such layer"),
        ("network stand --dir net kind=bar|pub", "KEY alone"),
        ("network stand --dir net kind=bar kind=pub", "two values"),
        ("network stand --dir net =bar", "empty"),
        ("network stand --dir net --within 51km", "at most 50 km"),
        ("network stand --dir net --fresh soon", "a duration is"),
        ("network stand --dir net --fresh 0s", "at least a second"),
        ("network list --dir nowhere", "holds no network"),
        ("network invite --dir net alice --out x", "Renew it"),
        ("network invite --dir net 'a\x1b[2J' --out x", "printable"),
        ("network invite --dir net bobby --out net/network-key.json", "already exists"),
        ("network invite --dir net bobby --peer 0.0.0.0:1 --out x", "nobody can connect"),
        ("network invite --dir net bobby --peer pi --out x", "HOST:PORT"),
        ("network invite --dir net bobby --request alice.invite --out x", "wrong kind"),
        ("network revoke --dir net nobody", "no device called"),
        ("join net/charter.json", "wrong kind"),
        ("join nothing", "no file"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(line, cause):
    admit("alice")
    refused(line, cause)


def test_invites_made_at_once_are_all_recorded():
    def invite(name):
        with open_network(Path("net")) as opened:
            opened.hand_out(opened.invite(name, now=time.time()), Path(name))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(invite, "abcdefgh"))
    assert sorted(d["name"] for d in facts("network list --dir net")["devices"]) == [*"abcdefgh"]
