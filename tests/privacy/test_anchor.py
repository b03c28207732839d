from math import log, tau
from random import Random
from statistics import mean, median

import pytest
from scipy.stats import kstest

from kdpnode.geometry.sphere import Point, distance_m, travel
from kdpnode.privacy.anchor import Anchors, margin_m

HOME = Point(39.91, 116.4)
SPOTS = [Point(0, 0), HOME, Point(70, 25), Point(89.9995, 40), Point(-90, 0), Point(-17, 180)]


def device(number=0, *, network=b"network", radius_m=100.0, cell=None):
    return Anchors(number.to_bytes(32), network, radius_m, cell)


def jittered(point, random, sigma_m=30):
    north = travel(point, 0, random.gauss(0, sigma_m))
    return travel(north, tau / 4, random.gauss(0, sigma_m))


def test_the_default_margin_is_about_890_metres():
    assert margin_m(100) == 890


@pytest.mark.parametrize("radius_m", [10.0, 100.0, 5000.0])
@pytest.mark.parametrize("start", SPOTS, ids=range(len(SPOTS)))
def test_a_wanderer_is_always_within_the_margin(start, radius_m):
    random, anchors, position = Random(0), device(radius_m=radius_m), start
    for _ in range(400):
        assert distance_m(position, anchors.anchor_for(position)) <= margin_m(radius_m)
        position = travel(position, random.uniform(0, tau), random.uniform(0, radius_m))


@pytest.mark.parametrize("spot", SPOTS, ids=range(len(SPOTS)))
def test_the_error_is_the_same_in_ground_metres_everywhere(spot):
    errors = [distance_m(spot, device(number).anchor_for(spot)) for number in range(600)]
    assert 120 < median(errors) < 165


def test_one_anchors_noise_is_planar_laplace():
    devices = [device(number) for number in range(2000)]
    pairs = [(each.anchor_for(HOME), each.grid.centre(each.cell)) for each in devices]
    lengths_m = [distance_m(*pair) for pair in pairs]
    # Rounding and the cut-off shift the distribution by less than this test can see.
    assert kstest(lengths_m, "gamma", (2, 0, 100 / log(4))).statistic < 0.035
    assert 0.46 < mean(anchor.lat > centre.lat for anchor, centre in pairs) < 0.54
    assert 0.46 < mean(anchor.lon > centre.lon for anchor, centre in pairs) < 0.54


def test_the_anchors_round_a_home_do_not_average_out():
    steps_m = range(-525, 526, 150)
    spots = [travel(travel(HOME, 0, north), tau / 4, east) for north in steps_m for east in steps_m]

    def error_m(number):
        anchors = [device(number).anchor_for(spot) for spot in spots]
        return distance_m(HOME, Point(mean(a.lat for a in anchors), mean(a.lon for a in anchors)))

    assert median(map(error_m, range(100))) > 65  # Independent draws would give 35.


def test_a_cell_has_the_same_anchor_after_a_journey_and_after_a_restart():
    anchors = device()
    first = anchors.anchor_for(HOME)
    assert anchors.anchor_for(travel(HOME, 1, 20_000)) != first
    assert anchors.anchor_for(HOME) == first == device().anchor_for(HOME)


def test_the_cell_is_kept_across_a_restart_just_outside_it():
    anchors = device()
    anchor = anchors.anchor_for(HOME)
    walk = (travel(HOME, 0, metres) for metres in range(0, 300, 10))
    outside = next(point for point in walk if device().anchor_for(point) != anchor)

    assert device(cell=anchors.cell).anchor_for(outside) == anchor


def test_jitter_on_a_border_does_not_flip_the_anchor():
    anchor = device().anchor_for(HOME)
    walk = (travel(HOME, 0, metres) for metres in range(300))
    border = next(point for point in walk if device().anchor_for(point) != anchor)
    random, anchors = Random(0), device()

    assert len({anchors.anchor_for(jittered(border, random, 15)) for _ in range(3000)}) == 1


def test_another_network_or_radius_gets_an_unrelated_draw():
    spot = Point(0.0009, 0.0009)  # Here, the grids of two radii number a cell alike.

    def agreement(**other):
        pairs = [(device(n), device(n, **other)) for n in range(400)]
        north = [[each.anchor_for(spot).lat > spot.lat for each in pair] for pair in pairs]
        return sum(one == other for one, other in north) / len(north)

    assert 0.4 < agreement(network=b"another") < 0.6
    assert 0.4 < agreement(radius_m=101.0) < 0.6


def test_an_anchor_has_no_digits_below_ten_metres():
    anchor = device().anchor_for(HOME)
    assert (anchor.lat, anchor.lon) == (round(anchor.lat, 4), round(anchor.lon, 4))


def test_the_same_fix_again_never_changes_the_anchor():
    nearby = travel(HOME, 1, 150)
    for number in range(50):
        anchors = device(number)
        anchors.anchor_for(HOME)
        assert len({anchors.anchor_for(nearby) for _ in range(10)}) == 1
