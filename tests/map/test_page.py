"""The page in Chromium and Firefox, over a real swarm on the antimeridian."""

from itertools import combinations
from urllib.parse import urlsplit

from selenium.webdriver import ActionChains, Keys

from kdpnode.geometry.sphere import Point, distance_m
from tests.map.island import (
    ATTRIBUTION,
    BENCH,
    CAFE,
    HOME,
    IN_PARK,
    IN_POND,
    MARKET,
    ODD_NAME_SHOWN,
    ON_ROAD,
    ON_TRAIL,
)
from tests.support.waiting import wait_for

OPEN_GROUND = Point(-16.803, 179.994)


def green(colour):
    return colour[1] > colour[0] + 30 and colour[1] > colour[2]


def where(swarm):
    with swarm.client(0) as client:
        return client.where()


def test_it_shows_the_answer_the_anchor_and_the_squares_that_the_provider_logged(asked, swarm):
    assert asked.texts("#places bdi") == ["Park", ODD_NAME_SHOWN, "Trail"]
    colours = [asked.colour("mine", *at) for at in (CAFE, ON_TRAIL, IN_PARK, IN_POND)]
    assert list(map(green, colours)) == [True, True, True, False]
    wait_for(lambda: max(asked.colour("mine", *MARKET)) < 220)  # No part of the answer, so faint.
    assert not green(asked.colour("mine", *MARKET))
    assert "places Complete: reaches 50 km" in asked.text("#atlas")
    assert asked.texts("svg .keeper")

    apart_m = distance_m(swarm.statuses()[0].anchor, Point(*HOME))
    apart = f"{apart_m:.0f} m" if apart_m < 999.5 else f"{apart_m / 1000:.3g} km"
    assert f"An anchor, {apart} from you" in asked.text("#heads .story")

    requests = swarm.provider_requests()
    squares = {tuple(request["bbox"]) for request in requests if request["bbox"]}
    assert {west > 0 for west, *_ in squares} == {True, False}
    assert not any(request["filter"] for request in requests)
    wait_for(lambda: f"{len(squares)} squares, and never a search" in asked.text("#theirs .story"))
    assert f"Its log has {len(requests)} requests" in asked.text("#theirs .story")
    asked.find("#overlay").click()
    amber = [asked.colour("theirs", 0.7 * s + 0.3 * n, (w + e) / 2) for w, s, e, n in squares]
    assert sum(red > blue + 20 for red, _, blue in amber) >= len(squares) - 2  # Labels cover some.


def test_text_stays_text_and_requests_stay_here_with_no_secret_in_a_url(asked):
    asked.click("mine", *CAFE)
    assert asked.texts(".popup bdi")[0] == ODD_NAME_SHOWN
    assert "<i>note</i>: <script>" in asked.text(".popup")
    assert asked.text("#attribution") == f"Data: {ATTRIBUTION}"
    asked.search(r"sight=\<u>x")
    assert asked.text("#found") == "No places within 1 km"
    assert "commonest values of sight" in asked.text("#remarks")
    asked.search("sight=<u>")
    assert "<u>" in asked.text("#refusal")
    assert asked.texts("#places li") == []
    assert not green(asked.colour("mine", *CAFE) or (0, 0, 0))
    assert asked.run("return document.body.querySelectorAll('img, a, b, u, script').length") == 0

    origin = urlsplit(asked.browser.current_url)
    assert origin[2:] == ("/", "", "")
    requested = set(map(urlsplit, asked.requested()))
    assert {url[:2] for url in requested} == {origin[:2]}
    assert {url.query for url in requested} == {"", "node=n0001"}


def test_suggestions_open_now_nearest_and_a_reload(asked):
    asked.find("#text").clear()
    asked.find("#text").send_keys("caf")
    wait_for(lambda: asked.texts("#suggestions li") == ["cafe3 places"])
    asked.press(Keys.DOWN, Keys.ENTER)
    wait_for(lambda: asked.texts("#places bdi") == ["Shut", "Vague", ODD_NAME_SHOWN])
    assert asked.texts("#places small") == ["cafe · closed", "cafe", "cafe · open"]
    assert asked.texts("#suggestions") == []

    asked.find("#open-now").click()
    wait_for(lambda: asked.texts("#places bdi") == [ODD_NAME_SHOWN])
    assert "hours are unknown: 1 place" in asked.text("#remarks")
    asked.browser.refresh()
    asked.await_start()
    wait_for(lambda: asked.texts("#places bdi") == [ODD_NAME_SHOWN])
    assert asked.find("#text").get_property("value") == "cafe"

    asked.find("#open-now").click()
    asked.search("beach", "nearest 3")
    assert asked.texts("#places bdi") == ["Far beach"]
    asked.search("far b")
    asked.press(Keys.DOWN)
    wait_for(lambda: asked.texts("#suggestions bdi")[-1:] == ["Far beach"])
    asked.find("#suggestions li:last-child").click()
    wait_for(lambda: asked.text("#found") == "1 place within 5 km")


def test_a_click_moves_nothing_unless_confirmed_and_a_move_can_be_undone(asked, swarm):
    view = "return { ...mine.view }"
    before = asked.run(view)
    drag = ActionChains(asked.browser, duration=0).drag_and_drop_by_offset
    drag(asked.find("#mine canvas"), 30, 0).perform()
    assert asked.run(view)["lon"] != before["lon"]
    assert asked.texts(".popup") == []
    asked.click("mine", OPEN_GROUND.lat, OPEN_GROUND.lon, double=True)
    assert asked.run(view)["scale"] == 2 * before["scale"]
    assert asked.texts(".popup") == []
    asked.click("heads", -16.8, 179.9)
    asked.press(Keys.ESCAPE)
    assert where(swarm) == Point(*HOME)

    asked.click("mine", OPEN_GROUND.lat, OPEN_GROUND.lon)
    asked.press(Keys.ENTER)  # The first choice is to search there.
    wait_for(lambda: "of the chosen point" in asked.text("#found"))
    assert asked.has_focus("#mine canvas")
    assert where(swarm) == Point(*HOME)

    asked.click("mine", OPEN_GROUND.lat, OPEN_GROUND.lon)
    asked.find("#move").click()
    wait_for(lambda: asked.text("#moved"))
    assert distance_m(where(swarm), OPEN_GROUND) < 10
    asked.find("#moved button").click()
    wait_for(lambda: not asked.text("#moved"))
    assert where(swarm) == Point(*HOME)
    assert not asked.has_focus("body")


def test_close_dense_and_long_places_are_drawn_where_they_can_be_seen(asked):
    asked.search("name=Bench")
    assert green(asked.colour("mine", *BENCH))

    asked.search("name=Road")
    asked.find("#places button").click()
    assert green(asked.colour("mine", *ON_ROAD))  # The view has not left for a far end.
    asked.press(Keys.ESCAPE)
    assert asked.texts(".popup") == []
    assert asked.has_focus("#places button")

    asked.search("stall")
    steps = [step * 5e-5 for step in range(-5, 6)]
    assert all(green(asked.colour("mine", MARKET[0] + s, MARKET[1] + s)) for s in steps)
    asked.search("", "nearest 10")
    for pane in "mine", "heads", "theirs":
        labels = asked.run(f"return {pane}.pen.written.map(box => Array.from(box))")
        assert len(labels) > 3
        for (west, top, east, bottom), other in combinations(labels, 2):
            assert (
                east - 3 <= other[0]
                or other[2] <= west + 3
                or bottom <= other[1]
                or other[3] <= top
            )


def test_a_long_list_by_keyboard_and_on_a_phone(asked):
    asked.search("stall")
    for _ in range(7):
        asked.press(Keys.TAB)
        if asked.has_focus("#places button"):
            asked.press(Keys.END)
            assert asked.run("return document.querySelector('#results').scrollTop") > 0
        if asked.has_focus("#mine canvas"):
            break
    assert asked.has_focus("#mine canvas")
    fitted = asked.run("return mine.view.scale")
    asked.press("+", Keys.UP, Keys.ENTER)
    assert asked.run("return mine.view.scale") > 1.5 * fitted
    assert asked.has_focus("#near")
    asked.search("stall")
    assert asked.run("return document.querySelector('#results').scrollTop") == 0

    asked.find("#node").send_keys("n0002")
    wait_for(lambda: "n0002 is in a cohort of 8" in asked.text("#cohort-ring"))
    asked.find("#cohort-ring .seat button").click()
    asked.settle()
    assert asked.has_focus("#cohort-ring .seat button")

    asked.resize(360, 700)
    asked.search("stall", "nearest 10")
    assert asked.run("const e = document.documentElement; return e.scrollWidth <= e.clientWidth")
    assert (len(asked.texts("#places li")), asked.text("#more")) == (5, "Show 5 more")
    asked.find("#more").click()
    assert asked.has_focus("#places li:nth-child(6) button")
    assert asked.run(
        "const e = document.querySelector('#results'); return e.scrollHeight <= e.clientHeight"
    )
