import os
import termios
import tty

import pytest
import trio.testing

from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point
from kdpnode.positions import nmea
from kdpnode.positions.nmea import check_nmea, follow_nmea
from kdpnode.positions.sentences import SentenceReader
from kdpnode.positions.source import FRESH_S, MAX_LINE_BYTES, Lines
from tests.support.fixes import following, replayed
from tests.support.gpsd import epoch, sentence
from tests.support.waiting import until

RMC = "GNRMC,120000.00,A,3352.5000,S,07015.0000,W,0.0,0.0,150625,,"
GGA = "BDGGA,120000.00,3352.5000,S,07015.0000,W,1,08,0.9,50.0,M,0.0,M,,"
GLL = "GPGLL,3352.5000,S,07015.0000,W,120000.00,A"


def fixes_in(text):
    reader = SentenceReader()
    return [fix for line in text.encode().splitlines() if (fix := reader.newest_fix(line))]


@pytest.mark.parametrize(
    "text",
    [
        sentence(RMC),
        sentence(RMC + ",D,V"),
        sentence(GGA),
        f"${GGA}\n",
        sentence(GLL),
        sentence("GNGNS,120000.00,3352.5000,S,07015.0000,W,NA,08,0.9,50.0,0.0,,"),
        sentence(RMC.replace("07015.0000", "7015")),
        sentence(RMC.removesuffix(",,")),
        "\0µ$GPGSV,3,1,11,23" + sentence(GGA),
    ],
)
def test_a_measured_fix_is_read(text):
    assert fixes_in(text) == [Point(-33.875, -70.25)]


@pytest.mark.parametrize(
    "text",
    [
        sentence(RMC.replace(",A,", ",V,")),
        *(sentence(f"{RMC},{mode}") for mode in "NEMS"),
        *(sentence(GGA.replace("W,1", f"W,{quality}")) for quality in "0678"),
        sentence(GGA.replace("W,1", "W,6")) + sentence(RMC),
        sentence(GGA.replace("3352.5", "8960.0")),
        sentence(GGA.replace("3352.5", "9552.5")),
        sentence(GGA.replace("3352.5", "0000.0").replace("07015", "00000")),
        sentence(GGA).replace("3352", "3452"),
        sentence(RMC.replace("GN", "PG")),
        f"${RMC[:44]}\n",
        f"${RMC.replace('07015', '0715')}\n",
        sentence(GLL.replace(",A", ",V")),
        sentence(GGA.replace("W,1", "W,6")) + sentence(GLL + ",A"),
        sentence(RMC.replace(",A,", ",V,")) + f"${GGA}\n",
    ],
)
def test_a_void_estimated_absurd_or_damaged_fix_is_not(text):
    assert fixes_in(text) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hello\n", "no NMEA sentences"),
        (sentence("GPGSV,3,1,11"), "no RMC, GGA, GNS or GLL"),
        (sentence(RMC.replace(",A,", ",V,")), "view of the sky"),
        (sentence(RMC).replace("3352", "3452"), "wrong or missing checksums"),
        (sentence(RMC.replace("3352.5", "33.875").replace("07015.0", "70.25")), "cannot be read"),
    ],
)
def test_the_lack_of_a_fix_is_given_its_own_cause(tmp_path, text, cause):
    (tmp_path / "log").write_text(text)
    with pytest.raises(BadInput, match=cause):
        check_nmea(tmp_path / "log")


async def test_a_log_keeps_its_pace_past_midnight(tmp_path, mock_clock, caplog):
    log = tmp_path / "drive.log"
    log.write_text(
        f"# {sentence(GGA)}"
        + epoch(Point(1, 8), 86_398)
        + epoch(Point(1.001, 8), 3)
        + epoch(Point(1.001, 8), 4, quality=0, mode="N")
        + epoch(Point(1.002, 8), 63)
    )
    reported = await replayed(follow_nmea, log, mock_clock, caplog)
    assert reported.lats == [1, 1.001, 1.002]
    assert reported.times_s == [0, 5, 65]
    assert reported.fresh_s == [5 + FRESH_S, FRESH_S, FRESH_S]


async def test_a_bad_path_or_log_is_refused(tmp_path):
    with pytest.raises(BadInput, match="No such file"), trio.testing.assert_no_checkpoints():
        await follow_nmea(tmp_path / "absent", print)
    with pytest.raises(BadInput, match="not a serial device"):
        check_nmea(tmp_path)
    (tmp_path / "log").write_text(epoch(Point(1, 8), 0, quality=0, mode="N"))
    with pytest.raises(BadInput, match="no valid fix"):
        check_nmea(tmp_path / "log")


async def test_a_fifo_outlives_its_writers_and_being_made_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(nmea, "LISTEN_S", 0.05)
    fifo = trio.Path(tmp_path / "fifo")
    os.mkfifo(fifo)
    async with following(follow_nmea, fifo) as reported:
        for lat in (1, 2, 3):
            await fifo.write_text(epoch(Point(lat, 8), lat))
            await until(lambda lat=lat: lat in reported.lats)
            if lat == 2:
                await fifo.unlink()
                os.mkfifo(fifo)
    assert set(reported.lats) == {1, 2, 3}


async def test_a_serial_port_is_tuned_and_found_again_after_unplugging(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(nmea, "LISTEN_S", 0.05)
    link = tmp_path / "gps"

    def plug_in():
        receiver, port = os.openpty()
        link.unlink(missing_ok=True)
        link.symlink_to(os.ttyname(port))
        return receiver, port

    def heard(lat):
        """The receiver talks at 4800 baud, which is noise at any other speed."""
        tuned = termios.tcgetattr(port)[tty.ISPEED] == termios.B4800
        os.write(receiver, epoch(Point(lat, 8), 0).encode() if tuned else b"\xf8\x80x")
        return lat in reported.lats

    receiver, port = plug_in()
    async with following(follow_nmea, link) as reported:
        await until(lambda: heard(1))
        assert not termios.tcgetattr(port)[tty.LFLAG] & termios.ECHO
        link.unlink()
        os.close(receiver)
        os.close(port)
        await until(lambda: "still trying" in caplog.text)
        receiver, port = plug_in()
        await until(lambda: heard(2))
    os.close(receiver)
    os.close(port)


async def test_an_endless_line_is_dropped_whole():
    sender, receiver = trio.testing.memory_stream_one_way_pair()
    await sender.send_all(b"x" * 5 * MAX_LINE_BYTES + b"tail\r\nnext\r\n")
    lines = Lines(receiver)
    assert [line for _ in range(6) for line in await lines.receive()] == [b"next"]
