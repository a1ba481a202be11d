"""Stores the quiet parts of an image as an appearance of its view (Duhon et al., section V)."""

import cv2
import numpy as np

from head_core.images import to_rgb
from persistent_bg.foreground.rendering import render
from persistent_bg.memory import light
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.masks import coverage, enlarged, grown
from persistent_bg.memory.query import Query
from persistent_bg.memory.results import Pose

FILLING_VIEWS = 8
BLEED = 0.006  # share of the width over which enlarging blends in what a view does not show
COPY_COST = 0.1  # as a mismatch of light


def without_foreground(
    memory: Keyframes, query: Query, pose: Pose, quiet: np.ndarray
) -> tuple[Query, np.ndarray]:
    """The image, with the remembered room under its light wherever a cell is not quiet.

    Also returns the cells that no view shows, where the room is only guessed.
    """
    camera, image = memory.store.camera, to_rgb(query.image).copy()
    busy = enlarged(~quiet, camera.size)
    # Each copy of a learnt image is more blurred than the last, so taught ones are preferred.
    unlike = memory.by_light(query, pose.aim)
    for keyframe in sorted(
        unlike,
        key=lambda each: unlike[each] + COPY_COST * each.record.learnt + memory.remoteness(pose.aim, each),
    )[:FILLING_VIEWS]:
        if not busy.any():
            break
        colours, sources = render(memory, keyframe, pose, fine=True)
        room = cv2.resize(cv2.merge(list(colours)), camera.size, interpolation=cv2.INTER_CUBIC)
        usable = quiet & (coverage(sources >= 0, memory.cameras.cells.size) == 1)
        filled = busy & ~grown(enlarged(sources < 0, camera.size), BLEED)
        np.copyto(image, light.relight(room.clip(0, 255), query.cells, usable), where=filled[..., None])
        busy &= ~filled
    guessed = coverage(busy, memory.cameras.cells.size) > 0
    image = cv2.inpaint(image, busy.view(np.uint8), 2, cv2.INPAINT_TELEA) if guessed.any() else image
    return Query(memory.store, image), guessed


def add_appearance(
    memory: Keyframes, room: Query, pose: Pose, spread: np.ndarray | None, hours: set[int], most: int
) -> None:
    """In place of a learnt one in the same light or, once the view has `most`, of the one that adds least."""
    near = next(each for each in memory.nearest(pose.aim) if not each.record.learnt).record
    siblings = [each for each in memory.all if each.record.view == near.view]

    def difference(thumbnail: np.ndarray, aim: Aim, other: Keyframe) -> float:
        return memory.unlike(thumbnail, aim, [other])[0] + memory.remoteness(aim, other)

    from_new = {each: difference(room.thumbnail, pose.aim, each) for each in siblings if each.record.learnt}

    def worth(keyframe: Keyframe) -> float:
        others = (each for each in siblings if each is not keyframe)
        return min(
            from_new[keyframe],
            *(difference(memory.thumbnail(keyframe), keyframe.aim, each) for each in others),
        )

    same = [each for each in from_new if from_new[each] < light.SAME_LIGHT]
    others = sorted(from_new.keys() - same, key=lambda each: (worth(each), each.record.id))
    stale = same + others[: max(len(others) + 2 - most, 0)]
    hours = hours.union(*(memory.store.hours(each.record.id) for each in same))
    memory.store.remove(each.record.id for each in stale)
    memory.store.add(
        room.image,
        pose.joints,
        homed=near.homed,
        rotation=pose.rotation if near.rotation else None,
        view=near.view,
        zoom=pose.zoom,
        spread=spread,
        hours=hours,
        learnt=True,
    )
