"""What an alias has named, where a step back leads, and what a move changes for its callers."""

from collections.abc import Collection, Sequence

from leastwise.answers.schemas import Alias
from leastwise.core.errors import Note, listed, quoted
from leastwise.models.model import Model
from leastwise.registry.store import Move


def described(name: str, history: Sequence[Move], deleted: Collection[str]) -> Alias:
    """Give an alias and its history as they are shown."""
    entries = [
        {"id": model_id, "time": time, "back": back, "deleted": model_id in deleted}
        for model_id, time, back in history
    ]
    return Alias.model_validate({"name": name, "id": history[0].id, "history": entries})


def previous(history: Sequence[Move], deleted: Collection[str]) -> str | None:
    """Find the model to go back to, as an undo would: after A, B and C come B and then A.

    The history is newest first. Deleted models are passed over.
    """
    trail: list[str] = []
    for move in reversed(history):
        while move.back and trail and trail.pop() != move.id:
            pass
        trail.append(move.id)
    present = history[0].id
    return next((id_ for id_ in reversed(trail) if id_ != present and id_ not in deleted), None)


def notes_on_move(name: str, old: Model, new: Model) -> list[Note]:
    """Say what will surprise or break the callers of an alias that moves from `old` to `new`."""
    notes, before, after = [], old.blueprint, new.blueprint
    if before.target.casefold() != after.target.casefold():
        message = (
            f"The alias {quoted(name)} now predicts {quoted(after.target)}, where it predicted "
            f"{quoted(before.target)}."
        )
        notes.append(Note(code="alias_target_changed", message=message))
    known = {feature.casefold() for feature in before.features}
    if added := [feature for feature in after.features if feature.casefold() not in known]:
        message = (
            f"The alias {quoted(name)} now needs the features {listed(added)}, which its callers "
            "may not send."
        )
        notes.append(Note(code="alias_needs_features", message=message))
    return notes
