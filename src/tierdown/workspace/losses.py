"""Names what a run has changed or removed, and whose earlier content is nowhere."""

from tierdown.base.terminal import listed
from tierdown.workspace.record import Record
from tierdown.workspace.store import FILE_BYTES, Store
from tierdown.workspace.stored.entries import STAND_IN, folder_moves, id_of, is_folder, mode_of

_NOT_HELD = "No snapshot holds a folder that a tool makes again, so undo cannot bring that back."


def losses(store: Store, record: Record) -> list[str]:
    """A warning for each kind of loss."""
    warnings = []
    moved = {id_of(edit.new) for edit in record.applied.values()}
    unstored = {path: edit.old for path, edit in record.applied.items() if mode_of(edit.old) == STAND_IN}
    lost = {path for path, old in unstored.items() if id_of(old) not in moved and not store.large.has(old)}
    arrived = {path for path, edit in record.applied.items() if is_folder(path) and mode_of(edit.new) == STAND_IN}
    lost |= arrived.difference(folder_moves(record.applied).values())  # the store could not take it in
    if lost:
        warnings.append(
            f"The changes to {listed(record.names(lost))} cannot be undone: a snapshot leaves out what is unreadable, "
            f"over {FILE_BYTES >> 20} MB or past the room that is left (`tierdown prune` makes room)."
        )
    if removed := [path for path, change in record.remade.items() if change == "removed"]:
        warnings.append(f"{listed(record.names(removed))} went during the run. {_NOT_HELD}")
    if rewritten := [path for path, change in record.remade.items() if change == "rewritten"]:
        warnings.append(f"{listed(record.names(rewritten))} changed during the run. {_NOT_HELD}")
    return warnings
