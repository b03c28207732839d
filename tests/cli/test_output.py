import csv
import json
from xml.etree import ElementTree

import pytest

from kdpnode.cli.answers import print_answer
from kdpnode.cli.export import to_csv, to_gpx
from kdpnode.cli.output import format_distance, plain, print_json, print_table
from tests.api.served import an_answer

UNRULY = "a\x1b[2J\r\n\x9b\u202e\u2066\x7fz"


def test_control_and_bidi_characters_are_spelt_out_and_scripts_are_kept():
    assert plain(UNRULY) == r"a\x1b[2J\r\n\x9b\u202e\u2066\x7fz"
    assert plain("北京 Café می\u200cخواهم") == "北京 Café می\u200cخواهم"


def test_json_is_exact_and_harmless_on_a_terminal(capsys):
    print_json({"name": UNRULY + "北"})
    printed = capsys.readouterr().out
    assert json.loads(printed) == {"name": UNRULY + "北"}
    assert printed.replace("\n", "").isprintable()


def test_wide_and_combining_characters_line_up(capsys):
    print_table(["NAME", "N"], [["北京饭店", 1], ["Cafe\u0301", 2]])
    assert capsys.readouterr().out.splitlines() == [
        "NAME      N",
        "北京饭店  1",
        "Cafe\u0301      2",
    ]


def test_an_answer_shows_a_providers_text_as_text(capsys):
    answer = an_answer(UNRULY, 711, None, "北" * 5000)
    answer.receipt.attribution = UNRULY
    print_answer(answer)
    lines = capsys.readouterr().out.splitlines()
    assert all(line.isprintable() and len(line) < 100 for line in lines)
    assert lines[2].split() == ["425", "m", "711", "cafe"]


def test_an_answer_reads_as_directions(capsys):
    answer = an_answer("Yliopiston Apteekki", "Kiosk")
    answer.features[0].properties |= {
        "amenity": "pharmacy",
        "addr:street": "Kaivokatu",
        "addr:housenumber": "8",
        "bearing_deg": 350,
        "open": True,
        "open_until": "2030-05-17T21:00:00+03:00",
        "contact": {"phone": "112"},
    }
    answer.features[1].properties |= {"shop": "yes", "bearing_deg": 130, "open": False}
    answer.receipt.stale, answer.receipt.hours_unknown = True, 2
    answer.receipt.caveats = ["Areas may be missing."]
    print_answer(answer, ["contact.phone"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] == [
        "DISTANCE    NAME                 KIND      OPEN             ADDRESS      CONTACT.PHONE",
        "  212 m N   Yliopiston Apteekki  pharmacy  until Fri 21:00  Kaivokatu 8  112",
        "  425 m SE  Kiosk                shop      closed",
    ]
    for said in ("as of 40 s ago", "Stale", "2 matches are", "Note: Areas may be missing."):
        assert said in "".join(lines)


def test_a_cell_stays_text_in_a_spreadsheet():
    names = ["=1+1", " @SUM(A1)", "+358 9", "-x", "\t=1", "a;=1", 'say "hi"\n', -5]
    answer = an_answer(*names)
    answer.features[0].properties["=key"] = [1]
    lines = to_csv(answer, []).decode().splitlines()
    rows = list(csv.DictReader(lines, quoting=csv.QUOTE_NONNUMERIC))
    assert [row["name"] for row in rows] == [
        *("'=1+1", "' @SUM(A1)", "'+358 9", "'-x", "\\t=1", "a;=1", 'say "hi"\\n', -5)
    ]
    assert (rows[0]["'=key"], rows[0]["lat"], rows[1]["distance_m"]) == ("[1]", 39.9, 424.8)


def test_gpx_has_a_waypoint_for_each_place():
    answer = an_answer("<b>&\x00\uffff", None)
    answer.features[1].geometry = {"type": "LineString", "coordinates": [[10, 1], [12, 1]]}
    points = list(ElementTree.fromstring(to_gpx(answer, ["id"])))
    assert [(float(point.get("lon")), point.findtext("{*}name")) for point in points] == [
        (116.4, "<b>&\\x00"),
        (11, "cafe"),
    ]
    assert points[0].findtext("{*}desc") == "id=n0"


@pytest.mark.parametrize(
    ("metres", "text"), [(999.4, "999 m"), (999.6, "1 km"), (12345, "12.3 km")]
)
def test_distances_are_short(metres, text):
    assert format_distance(metres) == text
