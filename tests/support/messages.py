"""The protocol's messages, without any that the lab has added in this process."""

from kdpnode.wire import checks, codec, links, queries, rings, tiles

MODULES = (links, checks, rings, tiles, queries)
_NAMES = {module.__name__ for module in MODULES}
MESSAGES = {name: kind for name, kind in codec.MESSAGES.items() if kind.__module__ in _NAMES}
