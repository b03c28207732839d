from base64 import b64encode
from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from kdpnode.errors import BadInput
from kdpnode.identity import charter as limits
from kdpnode.identity.authority import Authority
from kdpnode.identity.charter import Charter, ProviderSpec, check_successor, open_charter
from kdpnode.identity.layers import MAX_SELECTION_BYTES, Layer
from kdpnode.identity.provider_spec import MAX_ATTRIBUTION_CHARS, MAX_URL_CHARS
from kdpnode.identity.settings import NetworkSettings, next_charter

OURS, THEIRS = (Authority.create(Random(seed).randbytes, 0) for seed in (1, 2))
SHOPS = ProviderSpec("shops", "ogc", "https://example.org/collections/shops?lang=en", "© Us")
CHARTER = Charter(
    network=OURS.network, version=3, k=5, providers=(SHOPS,), revoked=frozenset([bytes(16)])
)
SIGNED = OURS.sign_charter(CHARTER)


def envelope(body, signed_over):
    return b'{"charter":%s,"signature":"%s"}' % (body, b64encode(OURS.key.sign(signed_over)))


def test_a_charter_opens_whatever_became_of_its_line_ending():
    for ending in (b"\n", b"\r\n", b""):
        assert open_charter(SIGNED.rstrip() + ending, OURS.certificate) == CHARTER


@pytest.mark.parametrize(
    ("signed", "cause"),
    [
        (THEIRS.sign_charter(CHARTER), "another network"),
        (OURS.sign_charter(replace(CHARTER, network=THEIRS.network)), "another network"),
        (SIGNED.replace(b'"k":5', b'"k":2'), "changed after signing"),
        (SIGNED.replace(b'"format":2', b'"format":3'), "Upgrade"),
        (SIGNED.replace(b'"format":2', b'"format":1'), "changed after signing"),
        (SIGNED[:-20], "not a charter"),
        (b'{"charter":' + b"[" * 100_000, "not a charter"),
        (SIGNED + b" " * limits.MAX_SIGNED_BYTES, "at most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_this_networks_own_charter_opens(signed, cause):
    with pytest.raises(BadInput, match=cause):
        open_charter(signed, OURS.certificate)


def test_unknown_fields_are_ignored_and_a_signature_needs_its_context():
    body = b'{"network":"%s","version":1,"later":true}' % b64encode(OURS.network)
    assert open_charter(envelope(body, b"kdpnode charter 1\0" + body), OURS.certificate).k == 20
    with pytest.raises(BadInput):
        open_charter(envelope(body, body), OURS.certificate)


def format_1(**fields):
    body = msgspec.json.encode({"network": OURS.network, "version": 1, **fields})
    return open_charter(envelope(body, b"kdpnode charter 1\0" + body), OURS.certificate)


def test_only_the_old_default_radius_of_a_cohort_is_read_as_a_kilometre():
    assert format_1(privacy_radius_m=100.0).privacy_radius_m == 1000
    assert format_1(privacy_radius_m=250.0).privacy_radius_m == 250
    assert format_1(privacy_radius_m=100.0, mechanism="paper").privacy_radius_m == 100
    chosen = OURS.sign_charter(replace(CHARTER, privacy_radius_m=100.0))
    assert open_charter(chosen, OURS.certificate).privacy_radius_m == 100
    assert CHARTER.privacy_radius_m == 1000
    assert Charter(network=OURS.network, version=1, mechanism="paper").privacy_radius_m == 100


def test_the_district_share_changes_only_with_the_radius():
    kept = format_1(privacy_radius_m=250.0)
    assert (kept.district_share, format_1(privacy_radius_m=100.0).district_share) == (0.3, 0.75)
    assert next_charter(kept, NetworkSettings(k=3)).district_share == 0.3
    assert next_charter(kept, NetworkSettings(privacy_radius_m=500.0)).district_share == 0.75
    with pytest.raises(BadInput, match="district share"):
        check_successor(kept, replace(kept, district_share=0.75))


def test_standing_filters_become_layers_that_reach_no_less_far():
    osm, cafes = ProviderSpec("osm", "overpass", "https://example.org"), (("amenity", "cafe"),)
    standing = [
        ["osm", cafes, 2000, None],
        ["osm", cafes, 500, 3],
        ["osm", (), 20_000, None],
        ["shops", (), 1000, None],
    ]
    assert format_1(providers=[SHOPS, osm], standing=standing).layers() == (
        Layer("shops", (), 50_000, 3600),
        Layer("osm", (), 20_000, 86_400),
        Layer("osm", cafes, 2000, 86_400),
    )


def test_the_fullest_charter_still_opens():
    url = "https://example.org/".ljust(MAX_URL_CHARS, "x")
    credit = "🗺" * MAX_ATTRIBUTION_CHARS
    full = replace(
        CHARTER,
        providers=tuple(
            ProviderSpec(f"p{n}", "ogc", url, credit) for n in range(limits.MAX_PROVIDERS)
        ),
        standing=tuple(
            Layer(f"p{n}", (("\0", "\0" * (MAX_SELECTION_BYTES - 1)),), 50_000.0, 100.0)
            for n in range(limits.MAX_STANDING)
        ),
        revoked=frozenset(n.to_bytes(16) for n in range(limits.MAX_REVOKED)),
    )
    assert open_charter(OURS.sign_charter(full), OURS.certificate) == full


@pytest.mark.parametrize(
    "change",
    [
        {"k": 0},
        {"k": 201},
        {"contact": "me\r\nCookie: x"},
        {"standing": (Layer("nobody", (), 1.0, 1.0),)},
        {"privacy_radius_m": float("nan")},
        {"mechanism": "mobihide"},
        {"providers": (SHOPS, replace(SHOPS, name="Shops"))},
        {"revoked": frozenset([b"short"])},
    ],
)
def test_settings_out_of_range_are_refused(change):
    with pytest.raises(BadInput):
        Charter(network=OURS.network, version=1, **change)


@pytest.mark.parametrize(
    "url",
    [
        "https://me:hunter2@example.org/c",
        "https://example.org/c?API_Key=hunter2",
        "https://example.org/c?f=json&access_token=hunter2",
        "https://example.org/c?%6Bey=hunter2",
        "https://example.org/c?x=hunter2A9f8e7d6c5b4a3f2e1",
        "https://example.org/c#hunter2",
        "file:///hunter2",
        "https://example.org:99999/hunter2",
        "https://example.org/hunter2\r\nHost: x",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(BadInput) as refusal:
        ProviderSpec("shops", "ogc", url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", "-x", "a\n", "x" * 41])
def test_a_providers_name_is_safe_as_a_file_name(name):
    with pytest.raises(BadInput):
        ProviderSpec(name, "ogc", SHOPS.url)
