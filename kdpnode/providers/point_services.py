"""The point services that have short names, and the terms on which they may be used.

A service is known by the shape of its URL, so that a self-hosted copy is treated like the original.
"""

from typing import NamedTuple


class PointService(NamedTuple):
    template: str
    attribution: str | None
    at_once: int
    interval_s: float  # Between the starts of two calls.
    min_wait_s: float  # After being told to slow down.
    needs_contact: bool = False


# More than ten variables would count as more than one call. Without `elevation=nan`, the reply is
# adjusted to the height of the grid point, which says nothing of the device's.
OPEN_METEO = PointService(
    template="https://api.open-meteo.com/v1/forecast?latitude={lat}&longitude={lon}"
    "&current=temperature_2m,precipitation,weather_code,wind_speed_10m"
    "&hourly=temperature_2m,relative_humidity_2m,precipitation,weather_code,wind_speed_10m"
    ",wind_direction_10m&forecast_days=4&timezone=auto&elevation=nan",
    attribution="Weather data by Open-Meteo.com, CC BY 4.0, https://open-meteo.com/",
    at_once=1,
    interval_s=0.125,  # It allows 600 calls a minute.
    min_wait_s=60,
)
MET_NORWAY = PointService(
    template="https://api.met.no/weatherapi/locationforecast/2.0/compact?lat={lat}&lon={lon}",
    attribution="Weather data from MET Norway, CC BY 4.0, https://api.met.no/",
    at_once=2,
    interval_s=0.125,  # It allows 20 calls a second.
    min_wait_s=60,
    needs_contact=True,
)
_ANY_OTHER = PointService("", None, at_once=2, interval_s=0.05, min_wait_s=5)

SHORT_NAMES = {"open-meteo": OPEN_METEO.template, "met-norway": MET_NORWAY.template}


def service_for(url: str) -> PointService:
    if "/weatherapi/locationforecast/" in url:
        return MET_NORWAY
    if "open-meteo.com/" in url or "/v1/forecast?latitude={lat}&longitude={lon}" in url:
        return OPEN_METEO
    return _ANY_OTHER


def needs_contact(url: str) -> bool:
    """Say whether the service's terms demand a contact in the User-Agent."""
    return service_for(url).needs_contact
