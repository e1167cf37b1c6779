"""What the terminal and the report both say of a study's arms."""

from collections.abc import Mapping, Sequence
from typing import Any


def shared_assumptions(arms: Sequence[Mapping[str, Any]]) -> list[str]:
    """List each assumption once, after the names of the arms that it holds for unless it holds for all."""
    notes = dict.fromkeys(note for arm in arms for note in arm["assumptions"])
    owners = {note: [arm["name"] for arm in arms if note in arm["assumptions"]] for note in notes}
    return [
        note if len(names) == len(arms) else f"{', '.join(names)}: {note}" for note, names in owners.items()
    ]
