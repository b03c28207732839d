"""The default mechanism. Its queries send nothing, so it has no attacker of its own."""

from kdpnode.lab.system import System
from kdpnode.privacy.cohort import Cohort
from kdpnode.privacy.mechanism import MechanismContext


class Cohorts(System):
    name, rings = "cohort", "cohort"

    def mechanism(self, context: MechanismContext) -> Cohort:
        return Cohort(context)
