"""Which nodes hold which entries of a ledger."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Placement:
    write_quorum: int
    ack_quorum: int
    fragments: Sequence[tuple[int, Sequence[str]]]
    """Each first entry, ascending from 0, with the ensemble that holds the entries from there."""

    def __post_init__(self) -> None:
        # One spelling, so that a placement equals itself when it is read back from JSON.
        fragments = tuple((first, tuple(nodes)) for first, nodes in self.fragments)
        object.__setattr__(self, "fragments", fragments)

    @property
    def ensemble(self) -> Sequence[str]:
        return self.fragments[-1][1]

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(node for _, nodes in self.fragments for node in nodes))

    @property
    def veto(self) -> int:
        """So many nodes of a write set leave too few others to acknowledge anything."""
        return self.write_quorum - self.ack_quorum + 1

    def write_set(self, entry: int) -> list[str]:
        nodes = next(nodes for first, nodes in reversed(self.fragments) if first <= entry)
        return [nodes[(entry + slot) % len(nodes)] for slot in range(self.write_quorum)]

    def changed_from(self, entry: int, old: str, new: str) -> Placement:
        """With a last fragment that starts at this entry, and has one node in place of another."""
        earlier = [fragment for fragment in self.fragments if fragment[0] < entry]
        return replace(self, fragments=[*earlier, (entry, _swapped(self.ensemble, old, new))])

    def changed_within(self, fragment: int, old: str, new: str) -> Placement:
        fragments = list(self.fragments)
        first, nodes = fragments[fragment]
        fragments[fragment] = first, _swapped(nodes, old, new)
        return replace(self, fragments=fragments)


def _swapped(nodes: Sequence[str], old: str, new: str) -> list[str]:
    return [new if node == old else node for node in nodes]
