from datetime import datetime, timedelta

import numpy as np
import pytest

from kdpnode.errors import BadInput
from kdpnode.lab.data import readers
from kdpnode.lab.data.datasets import load


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode())


def test_synthetic_users_commute_and_have_shifts():
    people = load("synthetic", users=60, hours=48, seed=1)
    assert people.lats.shape == people.arrived.shape == (48, 60)
    assert people.online[12].sum() > 1.3 * people.online[4].sum() > 0
    assert 3 < people.arrived.sum() / 60 < 7
    assert not (people.arrived & ~people.online).any()
    assert np.array_equal(people.lats, load("synthetic", users=60, hours=48, seed=1).lats)
    assert not np.array_equal(people.lats, load("synthetic", users=60, hours=48, seed=2).lats)
    assert load("synthetic", users=20, hours=30, seed=1, always_on=True).online.all()
    assert load("synthetic", users=20, hours=1, seed=1).lats.shape == (1, 20)


def test_hours_carry_fixes_and_tell_resting_from_passing(tmp_path):
    rows = [f"clock,{3600 * hour},5,5" for hour in range(6)]
    rows += ["a,3700,1,8"]  # Its first fix, in hour 1.
    rows += [f"a,{3 * 3600 + 120 * n},{1 + n / 100},8" for n in range(35)]  # It stops in hour 4.
    rows += ["a,19000,1.3401,8"]  # Jitter.
    write(tmp_path / "t.csv", ["user,time,lat,lon", *rows])
    people = load(f"csv:{tmp_path / 't.csv'}", users=2, hours=6, seed=0)
    a = people.users.index("a")
    assert people.lats[:, a].tolist() == pytest.approx([1, 1, 1, 1.29, 1.34, 1.3401])
    assert people.online[:, a].tolist() == [0, 1, 0, 1, 1, 1]
    assert people.arrived[:, a].tolist() == [0, 0, 0, 0, 1, 0]


@pytest.fixture
def tdrive(tmp_path):
    folder = tmp_path / "release" / "taxi_log_2008_by_id"
    for taxi, hours in {1: [0, 1, 2], 2: [0, 1, 2], 3: [0, 2], 4: [1]}.items():
        rows = [f"{taxi},2008-02-03 0{hour}:10:00,116.4,40.{hour}" for hour in hours]
        faults = [rows[0], f"{taxi},2008-02-03 01:50:00,0.0,0.0"]
        write(folder / f"{taxi}.txt", [f"{taxi},2008-02-02 23:00:00,116.4,39.9", *rows, *faults])
    write(folder / "5.txt", [])
    write(folder / "6.txt", ["6,2008-02-05 00:00:00,116.4,39.9"])
    write(folder / "readme.txt", ["Note: not a taxi"])
    return f"tdrive:{tmp_path}"


def test_tdrive_s_faults_are_dropped(tdrive):
    people = load(tdrive, users=4, hours=3, seed=0)
    taxi = people.users.index("4")
    assert people.lats[:, taxi].tolist() == [39.9, 40.1, 40.1]
    assert people.online[:, taxi].tolist() == [0, 1, 0]
    assert (people.lons == 116.4).all()
    assert "fixes outside Beijing (4), fixes that repeat a time (4)" in people.notes[-1]
    with pytest.raises(BadInput, match="only 4 users"):
        load(tdrive, users=5, hours=3, seed=0)


def test_always_on_prefers_the_fullest_shifts(tdrive):
    def drawn(users, always_on):
        runs = [load(tdrive, users=users, hours=3, seed=s, always_on=always_on) for s in range(8)]
        return {user for people in runs for user in people.users}

    assert drawn(2, True) == {"1", "2"}
    assert drawn(3, True) == {"1", "2", "3"}
    assert drawn(2, False) == {"1", "2", "3", "4"}


def test_only_the_files_needed_are_read(tdrive, monkeypatch):
    read, real = [], readers.read_text
    monkeypatch.setattr(readers, "read_text", lambda path: read.append(path.stem) or real(path))
    people = load(tdrive, users=1, hours=3, seed=0)
    assert set(read) - {"6"} == set(people.users)


def trip(folder, person, start_gmt, *lats):
    start = datetime.fromisoformat(start_gmt)
    lines = ["Geolife trajectory", "WGS 84", "Altitude is in Feet", "Reserved 3"]
    lines += ["0,2,255,My Track,0,0,2,8421376", "0"]
    for n, lat in enumerate(lats):
        when = start + timedelta(minutes=n)
        days = (when - datetime(1899, 12, 30)) / timedelta(days=1)
        lines.append(f"{lat},116.3,0,100,{days:.10f},{when:%Y-%m-%d,%H:%M:%S}")
    write(folder / "Data" / person / "Trajectory" / f"{start:%Y%m%d%H%M%S}.plt", lines)


def test_geolife_weeks_are_users_aligned_by_weekday_and_hour(tmp_path):
    trip(tmp_path, "000", "2008-10-21 23:30", 39.91, 400)  # Wednesday 07:30 in Beijing.
    trip(tmp_path, "000", "2008-10-26 02:00", 39.92)
    trip(tmp_path, "000", "2008-10-28 23:00", 39.93)
    trip(tmp_path, "001", "2008-10-21 23:30", 39.91, 400)  # A copy.
    trip(tmp_path, "002", "2009-03-03 23:10", 31.2)  # In Shanghai.
    people = load(f"geolife:{tmp_path}", users=2, hours=24, seed=0)
    assert sorted(people.users) == ["000@2008-10-22", "000@2008-10-29"]
    assert np.flatnonzero(people.online.any(axis=1)).tolist() == [7]
    assert sorted(people.lats[6]) == [39.91, 39.92]
    assert sorted(people.lats[7]) == [39.91, 39.93]
    with pytest.raises(BadInput, match="only 2 users"):
        load(f"geolife:{tmp_path}", users=3, hours=24, seed=0)


def test_with_everyone_online_geolife_plays_only_the_recorded_hours(tmp_path):
    trip(tmp_path, "000", "2008-10-21 23:30", 39.91)
    trip(tmp_path, "000", "2008-10-22 09:30", 39.92)
    people = load(f"geolife:{tmp_path}", users=1, hours=5, seed=0, always_on=True)
    assert people.lats[:, 0].tolist() == [39.91, 39.92, 39.91, 39.92, 39.91]
    assert people.online.all()


@pytest.mark.parametrize(
    ("spec", "hours", "cause"),
    [
        ("taxis", 1, "unknown data"),
        ("synthetic", 0, "at least one"),
        ("tdrive:{}/absent", 1, "not a folder"),
        ("tdrive:{}", 200, "only 137 hours"),
        ("geolife:{}", 1, "no GeoLife files"),
        ("geolife:{}", 200, "at most 168"),
    ],
)
def test_refusals(tmp_path, spec, hours, cause):
    with pytest.raises(BadInput, match=cause):
        load(spec.format(tmp_path), users=1, hours=hours, seed=0)
