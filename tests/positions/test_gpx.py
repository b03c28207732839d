import pytest

from kdpnode.errors import BadInput
from kdpnode.positions.gpx import read_gpx, replay_gpx
from kdpnode.positions.source import FRESH_S
from tests.support.fixes import replayed


def point(lat, time=None, kind="trkpt", inside=""):
    time = f"<time>{time}</time>" if time else ""
    return f'<{kind} lon="8" lat="{lat}">{time}{inside}</{kind}>'


def track(*segments):
    return "<trk>" + "".join(f"<trkseg>{''.join(s)}</trkseg>" for s in segments) + "</trk>"


def gpx(tmp_path, body, root='gpx xmlns="http://www.topografix.com/GPX/1/1"'):
    path = tmp_path / "walk.gpx"
    path.write_text(f"<{root}>{body}</gpx>", encoding="utf-8-sig")
    return path


async def test_a_replay_keeps_its_pace_and_goes_stale_in_gaps(tmp_path, mock_clock, caplog):
    walk = [point(1, "2024-01-01T10:00:00Z"), point(1.001, "2024-01-01T11:02:00.5000000+01:00")]
    path = gpx(tmp_path, track(walk, [], [point(1.002, "2024-01-01T10:10:00")]))
    reported = await replayed(replay_gpx, path, mock_clock, caplog)
    assert reported.lats == [1, 1.001, 1.002]
    assert reported.times_s == [0, 120.5, 600]
    assert reported.fresh_s == [120.5 + FRESH_S, FRESH_S, FRESH_S]


async def test_missing_or_absurd_times_get_a_point_a_second(tmp_path, mock_clock, caplog):
    times = [None, "soon", "1901-12-13T20:45:52Z", "1901-12-13T20:45:52.1Z"]
    times += ["2024-01-01T00:00:00Z", "2024-01-01T00:00:00Z", "2023-01-01T00:00:00Z"]
    path = gpx(tmp_path, track([point(1 + n / 100, time) for n, time in enumerate(times)]))
    assert (await replayed(replay_gpx, path, mock_clock, caplog)).times_s == list(range(7))


def test_tracks_come_before_routes_and_routes_before_waypoints(tmp_path):
    kinds = [point(1, kind="wpt"), f"<rte>{point(2, kind='rtept')}</rte>", track([point(3)])]
    for n in (1, 2, 3):
        [fix] = read_gpx(gpx(tmp_path, "".join(kinds[:n]), root="gpx"))
        assert fix.point.lat == n


def test_void_points_and_extensions_are_passed_over(tmp_path):
    extension = f"<extensions>{point(9, '2024-01-01T00:00:00Z')}</extensions>"
    points = [point(1, inside="<fix>none</fix>"), point(400), point(2, inside=extension)]
    [fix] = read_gpx(gpx(tmp_path, track(points)))
    assert (fix.point.lat, fix.time_s) == (2, None)


def test_an_indented_declaration_and_an_undeclared_prefix(tmp_path, caplog):
    pulse = point(5, inside="<extensions><watch:pulse>70</watch:pulse></extensions>")
    (tmp_path / "a.gpx").write_text(f'\n   <?xml version="1.0"?><gpx>{track([pulse])}</gpx>')
    assert [fix.point.lat for fix in read_gpx(tmp_path / "a.gpx")] == [5]
    assert not caplog.text


@pytest.mark.parametrize("end", ["", '<trkpt lon="8" lat="3', "<trk" + "\0" * 50])
def test_an_unfinished_file_gives_its_whole_points_with_a_warning(tmp_path, caplog, end):
    (tmp_path / "a.gpx").write_text(f"<gpx><trk><trkseg>{point(1)}{point(2)}{end}")
    assert [fix.point.lat for fix in read_gpx(tmp_path / "a.gpx")] == [1, 2]
    assert "unfinished" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<gpx><trk>", "not well-formed"),
        (f"\n<gpx>{point(1, kind='wpt')}</trk></gpx>", "not well-formed XML at line 2"),
        ("<kml/>", "not GPX"),
        ("<gpx/>", "no track point"),
        ('<gpx>\n<wpt lat="1"/></gpx>', "line 2: the longitude"),
        ('<!DOCTYPE gpx [<!ENTITY a "b">]><gpx/>', "entities"),
        ('<?xml version="1.0" encoding="runes"?><gpx/>', "encoding"),
        ("<gpx>" + "<a>" * 70, "nest"),
    ],
)
async def test_a_bad_file_is_refused(tmp_path, text, cause):
    (tmp_path / "bad.gpx").write_text(text)
    with pytest.raises(BadInput, match=cause):
        await replay_gpx(tmp_path / "bad.gpx", print)
