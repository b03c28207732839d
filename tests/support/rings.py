"""Simulated networks with no provider, and so no tiles, for tests of the rings alone."""

from functools import partial

from tests.support import simulated

network = partial(simulated.network, providers=())
