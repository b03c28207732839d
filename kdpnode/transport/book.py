"""The peers that a node can turn to when it has lost its place."""

from collections.abc import Iterable
from random import Random

from kdpnode.tasks import Alarm
from kdpnode.wire.links import ANYONE, Contact

MAX_REMEMBERED = 32
MAX_SUSPECTED = 64


class AddressBook:
    """Seeds, a sample of the peers seen in rosters, and those that may be in another ring.

    A peer is *suspected* from the moment it cannot be reached, or the node starts, until it is seen
    to be in this node's rings. Suspected peers are retried for as long as the node runs, since a
    partition can outlast any timeout.
    """

    def __init__(self, seeds: Iterable[str], remembered: Iterable[Contact], random: Random) -> None:
        self.seeds = [Contact(ANYONE, address) for address in seeds]
        self.remembered = {contact.id: contact for contact in remembered}
        self.suspected = dict.fromkeys(self.everyone())  # Next to be retried first.
        self.suspicion_raised = Alarm()
        self._random = random

    def everyone(self) -> list[Contact]:
        return [*self.seeds, *self.remembered.values()]

    def drop_seed(self, seed: Contact) -> None:
        """Forget an address that turned out to be this node's own."""
        self.seeds = [other for other in self.seeds if other != seed]
        self.trust(seed)

    def remember(self, contacts: Iterable[Contact]) -> None:
        for contact in contacts:
            if not contact.address:
                continue
            if contact.forwarder and contact.forwarder not in self.remembered:
                self.remember([Contact(contact.forwarder, contact.address)])
            if contact.id not in self.remembered and len(self.remembered) >= MAX_REMEMBERED:
                # Peers behind forwarders go first: only the others can be dialled unaided.
                forwarded = [c for c in self.remembered.values() if c.forwarder]
                if contact.forwarder and not forwarded:
                    continue
                dropped = self._random.choice(forwarded or list(self.remembered.values()))
                del self.remembered[dropped.id]
            if (old := self.remembered.get(contact.id)) and old != contact:
                self.trust(old)  # Nobody is left to find at its old address.
            self.remembered[contact.id] = contact

    def suspect(self, contact: Contact, *, urgent: bool = True) -> None:
        if contact in self.suspected or not contact.address:
            return
        if contact.id == ANYONE and contact not in self.seeds:
            return
        if len(self.suspected) >= MAX_SUSPECTED + len(self.seeds):
            del self.suspected[self._random.choice([c for c in self.suspected if c.id != ANYONE])]
        self.suspected[contact] = None
        if urgent:
            self.suspicion_raised.ring()

    def trust(self, contact: Contact) -> None:
        self.suspected.pop(contact, None)

    def next_suspected(self, count: int) -> list[Contact]:
        """Return the suspected peers that were retried longest ago."""
        chosen = list(self.suspected)[:count]
        for contact in chosen:
            self.suspected[contact] = self.suspected.pop(contact)
        return chosen
