"""What a user changes in a store. Each edit is one transaction, and none touches a taught image."""

import numpy as np

from head_core import InputError
from head_core.images import check_image, to_rgb
from persistent_bg.memory import changes
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.records import Change
from persistent_bg.memory.results import Foreground
from persistent_bg.memory.store import BackgroundStore


def accept(store: BackgroundStore, image: np.ndarray, found: Foreground) -> Change | None:
    """Makes a result's foreground part of the room, in every view and light. None if there is none."""
    if found.pose is None or not found.known.any():
        raise InputError(f"nothing can be accepted from this image: {found.reason}")
    image = to_rgb(check_image(image, "image", store.camera.size))
    return changes.record(store, "accepted", image, found.mask, found.pose) if found.regions else None


def undo(store: BackgroundStore, id: int | None = None) -> Change:
    """Takes back a change, by default the newest. What was learnt of that place since goes with it."""
    with store.writing():
        standing = [change for change in store.changes() if not change.undone and id in (None, change.id)]
        if not standing:
            raise InputError(f"{store.path} has {'nothing' if id is None else f'no change {id}'} to undo")
        change = standing[-1]
        store.remove(
            keyframe.record.id
            for keyframe in Keyframes(store).all
            if keyframe.record.learnt
            and keyframe.record.id > change.newest_image
            and changes.overlaps(store.camera, change, keyframe.aim)
        )
        store.mark_undone(change.id)
    return change


def forget(store: BackgroundStore, activity: bool = False) -> tuple[int, int]:
    """Drops what the store learnt by itself, and returns how many images and changes those were."""
    with store.writing():
        images = [record.id for record in store.records() if record.learnt]
        absorbed = [
            change.id for change in store.changes() if change.kind == "absorbed" and not change.undone
        ]
        store.remove(images)
        store.remove_changes(absorbed)
        if activity:
            store.save_activity(np.zeros_like(store.activity()), np.zeros_like(store.hourly_activity()))
    return len(images), len(absorbed)
