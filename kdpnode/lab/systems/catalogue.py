"""Find a system by its name, or as `module:Class`."""

import inspect
import sys
from importlib import import_module
from pathlib import Path

from kdpnode.errors import BadInput
from kdpnode.lab.settings import NAMES
from kdpnode.lab.system import Compared
from kdpnode.lab.systems.cohorts import Cohorts
from kdpnode.lab.systems.geo import Geo
from kdpnode.lab.systems.mobihide import MobiHide
from kdpnode.lab.systems.nagdp import Kdp
from kdpnode.lab.systems.nutpp import Nutpp
from kdpnode.lab.systems.rivals import OfflineMap, TorTile

BUILT_IN: dict[str, type[Compared]] = {
    system.name: system for system in (MobiHide, Geo, Kdp, Nutpp, Cohorts, TorTile, OfflineMap)
}


def system_named(name: str) -> type[Compared]:
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    module, _, attribute = name.partition(":")
    if not (attribute and all(part.isidentifier() for part in module.split("."))):
        raise BadInput(f"unknown mechanism {name!r}; use {', '.join(BUILT_IN)} or module:Class")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # Last, so that no file here can stand in for a library.
    try:
        found = getattr(import_module(module), attribute, None)
    except ModuleNotFoundError as error:
        raise BadInput(f"{error}; run from its folder, or put it on PYTHONPATH") from None
    if not (inspect.isclass(found) and issubclass(found, Compared)):
        raise BadInput(f"{name} is not a subclass of kdpnode.lab.system.System")
    if inspect.isabstract(found) or not isinstance(getattr(found, "name", None), str):
        raise BadInput(f"{name} needs a name, and the method mechanism or client")
    if found.name in BUILT_IN and found is not BUILT_IN[found.name]:
        raise BadInput(f"{name} has the name of the built-in {found.name}; give it its own")
    for key, default in found.parameters.items():
        if key.lower() in (*NAMES, "r", "parameters") or not isinstance(default, int | float):
            raise BadInput(f"the parameter {key!r} needs a name of its own and a number as default")
    return found
