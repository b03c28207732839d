"""A revocation is final, whatever the owner signs after restoring a backup."""

import shutil
from functools import reduce
from itertools import permutations
from pathlib import Path
from random import Random

import pytest

from kdpnode.errors import BadInput
from kdpnode.identity.authority import Authority
from kdpnode.identity.charter import MAX_REVOKED, Charter
from kdpnode.identity.device import load_identity
from kdpnode.identity.revocations import KnownCharters
from kdpnode.storage.home import Home
from tests.support.owner import SHOPS, admit, charter_of, facts, kdp, refused

OURS, THEIRS = (Authority.create(Random(seed).randbytes, 0) for seed in (1, 2))


def ids(numbers):
    return frozenset(number.to_bytes(16) for number in numbers)


def known(version, revoked=(), **settings):
    charter = Charter(network=OURS.network, version=version, revoked=ids(revoked), **settings)
    return KnownCharters.open(OURS.sign_charter(charter), OURS.certificate)


def test_charters_merge_to_the_same_in_any_order_and_lose_no_revocation():
    charters = [known(2, [1]), known(3, [1, 2]), known(2, [3]), known(4, k=5), known(4, k=9)]
    merged = [reduce(KnownCharters.merged, order) for order in permutations(charters)]

    assert len({each.digest for each in merged}) == 1
    stored = KnownCharters.open(merged[0].signed, OURS.certificate)
    assert (stored.latest.version, stored.latest.k, stored.latest.revoked) == (4, 9, ids([1, 2, 3]))
    assert len(stored.charters) == 3
    assert len(stored.merged(known(5, [1, 2, 3])).charters) == 1


def test_a_later_charter_does_not_lower_the_radius_but_its_revocations_count():
    latest = known(2, privacy_radius_m=2000.0).merged(known(3, [1])).latest
    assert (latest.privacy_radius_m, latest.revoked) == (2000, ids([1]))


def test_revocations_are_kept_beyond_what_one_charter_can_hold():
    merged = known(2, range(MAX_REVOKED)).merged(known(3, [MAX_REVOKED]))
    assert len(merged.latest.revoked) == MAX_REVOKED + 1


def test_only_the_networks_key_can_revoke():
    forged = THEIRS.sign_charter(Charter(network=OURS.network, version=1, revoked=ids([1])))
    with pytest.raises(BadInput, match="another network"):
        KnownCharters.open(known(2).signed + forged, OURS.certificate)


@pytest.fixture
def restored(tmp_path, monkeypatch):
    """`net` is a backup from before carol was invited and bobby revoked. Alice knows of both."""
    monkeypatch.chdir(tmp_path)
    kdp(f"network create --dir net {SHOPS} -k 4")
    admit("alice")
    bobby = admit("bobby").credential.id
    shutil.copytree("net", "backup")
    admit("carol")
    kdp("network revoke --dir net bobby")
    kdp("network stand --dir net kind=cafe")
    shutil.copy("net/charter.json", "alice")
    shutil.rmtree("net")
    shutil.copytree("backup", "net")
    return bobby


def test_a_renewal_from_a_restored_folder_undoes_no_revocation(restored):
    for k in (5, 6, 7):
        kdp(f"network set --dir net -k {k}")
    kdp("network renew --dir net alice --out renewal")
    kdp("--home alice join renewal")
    assert (charter_of("alice").k, charter_of("alice").revoked) == (7, {restored})


def test_recovering_gives_the_nodes_charter_back(restored):
    kdp("network recover --dir net --from alice/charter.json")
    assert Path("net/charter.json").read_bytes() == Path("alice/charter.json").read_bytes()
    refused("network renew --dir net bobby --out x", "revoked")


def test_recovering_keeps_what_only_the_folder_revoked_and_outnumbers_it(restored):
    for line in ["set -k 5", "set --privacy-radius 2km", f"revoke {'ab' * 16}"]:
        kdp(f"network {line} --dir net")
    charter = facts("network recover --dir net --from alice/charter.json")["charter"]

    assert (charter["version"], charter["k"], charter["privacy_radius_m"]) == (5, 4, 2000)
    assert charter["revoked"] == sorted([restored.hex(), "ab" * 16])
    assert len(charter["layers"]) == 2


def test_the_key_alone_is_enough_and_a_device_is_listed_again_by_its_request(restored):
    Path("net/devices.json").unlink()
    Path("net/charter.json").unlink()
    refused("network list --dir net", "kdp network recover")
    kdp("network recover --dir net --from alice/charter.json")

    before = load_identity(Home("carol"))
    for name in ("carol", "bobby"):
        kdp(f"--home {name} join --request {name}.request")
    refused("network invite --dir net bobby --request bobby.request --out x", "revoked")
    kdp("network invite --dir net carol --request carol.request --out answer")
    assert facts("--home carol join answer")["id"] == before.credential.id.hex()
    assert load_identity(Home("carol")).secret == before.secret


def test_another_networks_node_recovers_nothing(restored):
    kdp("network create --dir other")
    refused("network recover --dir net --from other/charter.json", "another network")
