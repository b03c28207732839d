"""Read Open-Meteo's and MET Norway's forecasts into one form."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, NamedTuple

import msgspec

# WMO code table 4677, as far as Open-Meteo uses it.
_WMO_CODES = {
    (0,): "clear sky",
    (1,): "mainly clear",
    (2,): "partly cloudy",
    (3,): "overcast",
    (45, 48): "fog",
    (51, 53, 55): "drizzle",
    (56, 57): "freezing drizzle",
    (61,): "light rain",
    (63,): "rain",
    (65,): "heavy rain",
    (66, 67): "freezing rain",
    (71,): "light snow",
    (73, 77): "snow",
    (75,): "heavy snow",
    (80, 81, 82): "rain showers",
    (85, 86): "snow showers",
    (95,): "thunderstorm",
    (96, 99): "thunderstorm with hail",
}
_SKIES = {code: words for codes, words in _WMO_CODES.items() for code in codes}
# MET Norway runs these together: lightrainshowersandthunder_day. Two codes have a stray `s`.
_MET_WORDS = re.compile(
    "clear|sky|fair|partly|cloudy|fog|light|heavy|rain|sleet|snow|showers|and|thunder"
)
_MET_UNITS = {"celsius": "°C"}


class Step(NamedTuple):
    """The weather from `start` until the next step. Amounts are text with their unit, or empty."""

    start: datetime
    temperature: str
    sky: str
    precipitation: str
    wind: str


class _Hourly(msgspec.Struct):
    time: list[str | int]
    temperature_2m: list[float | None] = []
    precipitation: list[float | None] = []
    weather_code: list[int | None] = []
    wind_speed_10m: list[float | None] = []


class _OpenMeteo(msgspec.Struct):
    hourly: _Hourly
    hourly_units: dict[str, str]
    utc_offset_seconds: int


class _Period(msgspec.Struct):
    summary: dict[str, Any] = {}
    details: dict[str, float | None] = {}


class _Data(msgspec.Struct):
    instant: _Period
    next_1_hours: _Period | None = None
    next_6_hours: _Period | None = None


class _Entry(msgspec.Struct):
    time: datetime
    data: _Data


class _Meta(msgspec.Struct):
    units: dict[str, str]


class _Met(msgspec.Struct):
    meta: _Meta
    timeseries: list[_Entry]


def read_forecast(data: Any) -> list[Step]:
    """Return the steps in order of time, or none if `data` is neither service's forecast."""
    with suppress(ValueError, OverflowError, OSError, msgspec.ValidationError):
        match data:
            case {"hourly": _}:
                return _open_meteo(msgspec.convert(data, _OpenMeteo))
            case {"properties": forecast}:
                return _met_norway(msgspec.convert(forecast, _Met))
    return []


def _open_meteo(reply: _OpenMeteo) -> list[Step]:
    zone = timezone(timedelta(seconds=reply.utc_offset_seconds))

    def value(name: str, index: int) -> Any:
        values = getattr(reply.hourly, name)
        return values[index] if index < len(values) else None

    def amount(name: str, index: int, decimals: int = 0) -> str:
        return _amount(value(name, index), reply.hourly_units.get(name, ""), decimals)

    return [
        Step(
            datetime.fromisoformat(time).replace(tzinfo=zone)
            if isinstance(time, str)
            else datetime.fromtimestamp(time, UTC),
            amount("temperature_2m", index),
            _SKIES.get(value("weather_code", index), ""),
            amount("precipitation", index + 1, 1),  # Each is the sum of the hour before.
            amount("wind_speed_10m", index),
        )
        for index, time in enumerate(reply.hourly.time)
    ]


def _met_norway(forecast: _Met) -> list[Step]:
    def amount(period: _Period, name: str, decimals: int = 0) -> str:
        unit = forecast.meta.units.get(name, "")
        return _amount(period.details.get(name), _MET_UNITS.get(unit, unit), decimals)

    steps = []
    for entry in forecast.timeseries:
        now, ahead = entry.data.instant, entry.data.next_1_hours or entry.data.next_6_hours
        symbol = str(ahead.summary.get("symbol_code", "")) if ahead else ""
        steps.append(
            Step(
                entry.time.astimezone(UTC),
                amount(now, "air_temperature"),
                " ".join(_MET_WORDS.findall(symbol.partition("_")[0])),
                amount(ahead, "precipitation_amount", 1) if ahead else "",
                amount(now, "wind_speed"),
            )
        )
    return steps


def _amount(value: float | None, unit: str, decimals: int) -> str:
    return "" if value is None else f"{value:z.{decimals}f} {unit}".strip()
