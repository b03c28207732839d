"""Each cause that `kdp doctor` knows is found, and comes with a remedy."""

import pytest

from kdpnode.cli import checks
from kdpnode.cli.atlas_checks import check_atlas
from kdpnode.daemon.settings import Settings
from kdpnode.identity.certificates import Credential
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.schema import NetworkStatus, PositionStatus, ProviderStatus
from kdpnode.schema.status import Evidence
from tests.api.served import a_status, an_atlas

DAY_S = 86_400
DEVICE = Credential(
    id=b"d" * 16, not_before=10 * DAY_S, not_after=400 * DAY_S, public_key=b"", certificate=b""
)
CUT_OFF = NetworkStatus(address=None, forwarder=None, links=0, isolated=True, last_error="refused")
ALONE = NetworkStatus(address=None, forwarder=None, links=0, isolated=False, last_error=None)


def atlas(**changes):
    return list(check_atlas(a_status(atlas=an_atlas(**changes))))[-1]


def charter(**changes):
    providers = (ProviderSpec("places", "ogc", "http://127.0.0.1:1/places"),)
    return Charter(**{"network": bytes(16), "version": 1, "providers": providers} | changes)


def position(status, settings=None, *, opens=True):
    return checks.check_position(settings or Settings(), status, source_opens=opens)


def test_a_healthy_node_passes_every_check():
    findings = [
        checks.check_ready(a_status()),
        checks.check_clock(DEVICE, 20 * DAY_S),
        checks.check_certificate(DEVICE, charter(), 20 * DAY_S),
        checks.check_links(a_status()),
        checks.check_invited_peers({"a:1": False, "b:1": True}),
        checks.check_crowd(charter(), a_status()),
        *checks.check_providers(charter(), a_status()),
        position(a_status()),
        checks.check_storage(None, 2**30, a_status()),
        atlas(state="complete"),
        atlas(state="complete", places=0, selection={"shop": "kites"}),
        checks.check_links(a_status(k=1, network=ALONE)),
    ]
    assert {(finding.state, finding.remedy) for finding in findings} == {("ok", None)}


def test_a_node_that_is_cut_off_is_not_told_to_lower_k():
    finding = checks.check_crowd(charter(), a_status(network=CUT_OFF, hidden_among=1))
    assert (finding.state, finding.remedy) == ("unknown", None)


FAILED = a_status(providers=[ProviderStatus("places", "ogc", "", "HTTP 500")])
CASES = [
    (checks.check_clock(DEVICE, 0), "fail", "set-ntp"),
    (checks.check_certificate(DEVICE, charter(), 401 * DAY_S), "fail", "renew"),
    (checks.check_certificate(DEVICE, charter(), 371 * DAY_S), "warn", "renew"),
    (checks.check_certificate(DEVICE, charter(revoked={DEVICE.id}), 0), "fail", "new invite"),
    (checks.check_links(a_status(network=CUT_OFF)), "fail", "port open"),
    (checks.check_invited_peers({"a:1": False}), "fail", "port open"),
    (checks.check_crowd(charter(), a_status(hidden_among=19)), "warn", "-k K"),
    (checks.check_crowd(charter(), a_status(hidden_among=19, ready=False)), "fail", "-k K"),
    (checks.check_crowd(charter(k=1), a_status(k=1)), "warn", "raise k"),
    (checks.check_crowd(charter(k=3), a_status(k=3)), "warn", "raise k"),
    (checks.check_storage(None, 2**30, a_status(storage_error="full")), "fail", "free some"),
    (checks.check_storage(None, 2**20, None), "warn", "Free some"),
    (atlas(state="cut-short"), "warn", "--atlas-budget"),
    (atlas(state="complete", places=0), "warn", "--try-near"),
    (atlas(state="complete", stale=True), "warn", "provider"),
    (atlas(state="complete", left_out=2), "warn", "runs the provider"),
    (
        *checks.check_evidence(a_status(evidence=[Evidence("ab" * 16, "it moved a place")])),
        "fail",
        f"kdp network revoke {'ab' * 16}",
    ),
    (checks.check_crowd(charter(), a_status(fewest_today=19)), "warn", "-k K"),
    (checks.check_crowd(charter(mechanism="paper"), None), "warn", "cohort"),
    (*checks.check_providers(charter(), FAILED), "fail", "API key"),
    (*checks.check_providers(charter(providers=()), None), "fail", "--add-provider"),
    (position(a_status(position=None)), "fail", "kdp position"),
    (position(a_status(position=PositionStatus("api", 99, True))), "fail", "kdp position"),
    (position(None, Settings(gpsd="127.0.0.1:1"), opens=False), "fail", "Start gpsd"),
]


@pytest.mark.parametrize(("finding", "state", "remedy"), CASES, ids=[c[0].check for c in CASES])
def test_a_cause_is_found_with_its_remedy(finding, state, remedy):
    assert finding.state == state
    assert remedy in finding.remedy
