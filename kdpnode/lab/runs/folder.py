"""A run's folder. It keeps each finished simulation, so that an interrupted run can go on."""

from pathlib import Path
from typing import TypeVar

import msgspec

from kdpnode.errors import BadInput
from kdpnode.lab.results import FORMAT, Findings, Results

T = TypeVar("T")

RESULTS = "results.json"
_PLAN = "plan.json"
_FINISHED = "runs"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def refuse_if_used(self) -> None:
        if any((self._path / name).exists() for name in (_PLAN, RESULTS, "report.html")):
            raise BadInput(
                f"{self._path} already holds a run. Choose another --out, remove that folder, "
                "or add --resume to finish it"
            )

    def begin(self, plan: dict[str, str]) -> None:
        """Note what the results depend on, or check that it is what the earlier run noted."""
        if not (self._path / _PLAN).exists():
            self.refuse_if_used()
            (self._path / _FINISHED).mkdir(parents=True, exist_ok=True)
            for leftover in (self._path / _FINISHED).glob("lab-*.json"):
                leftover.unlink()  # Nothing says what plan it was made for.
            _write(self._path / _PLAN, plan)
            return
        earlier = _read(self._path / _PLAN, dict[str, str])
        if changed := [name for name in plan if earlier.get(name) != plan[name]]:
            raise BadInput(
                f"the run in {self._path} differs from this one in: {', '.join(changed)}. "
                "Repeat its command, or choose another --out"
            )

    def finished(self, number: int) -> Findings | None:
        try:
            return _read(self._file_of(number), Findings)
        except BadInput:
            return None  # It is run again.

    def keep(self, number: int, findings: Findings) -> None:
        _write(self._file_of(number), findings)

    def write_results(self, results: Results) -> None:
        _write(self._path / RESULTS, results)

    def results(self) -> Results:
        path = self._path / RESULTS
        if not path.exists() and (self._path / _PLAN).exists():
            raise BadInput(f"the run in {self._path} is unfinished; repeat it with --resume")
        if (found := _read(path, dict[str, object]).get("format")) != FORMAT:
            raise BadInput(f"{path} has format {found!r}, and this lab reads {FORMAT}; run it anew")
        return _read(path, Results)

    def _file_of(self, number: int) -> Path:
        return self._path / _FINISHED / f"lab-{number}.json"


def _write(path: Path, value: object) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")
    partial.replace(path)


def _read(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        raise BadInput(f"there is no {path}; name the --out of a run") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is damaged: {error}") from None
