"""Changes of the room, kept as patches that are laid over the stored images. Those stay as they were."""

import cv2
import numpy as np

from head_core import Camera
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.lens import widest_ray
from persistent_bg.memory.light import relight
from persistent_bg.memory.masks import coverage, grown
from persistent_bg.memory.records import Change, ChangeKind
from persistent_bg.memory.results import Pose
from persistent_bg.memory.store import BackgroundStore

REACH = 0.02  # share of the width by which a patch exceeds its mask, for its shadow and its parallax
SURROUND = 0.06  # the same, of the unchanged room around it that shows its light
RECENT = 5  # changes that are kept even if later ones cover them
NO_PARALLAX = 0.004  # metres between two cameras
# From farther away, a change is news only if this share of it differs by so many grey levels, in parts wider
# than this share of the image. Otherwise the image has it already, and has it in the right place.
NEWS, OTHER_COLOUR, PARALLAX_SLIVER = 0.1, 25, 0.02
SAME_PLACE = 0.7  # share of a change that another covers
COVERED = 0.98  # share of a change that a later one must cover, to take its place


def record(
    store: BackgroundStore, kind: ChangeKind, image: np.ndarray, mask: np.ndarray, pose: Pose
) -> Change:
    """Makes the masked part of an image part of the room."""
    alpha = grown(mask, REACH)
    x, y, width, height = cv2.boundingRect(grown(alpha, SURROUND).view(np.uint8))
    picture = np.dstack([image, alpha * np.uint8(255)])[y : y + height, x : x + width]
    with store.writing():
        older = store.changes()[: 1 - RECENT]
        store.remove_changes(
            [each.id for each in older if covered_share(store, each, alpha, pose.aim) > COVERED]
        )
        return store.add_change(kind, pose, (x, y), picture)


def was_undone(store: BackgroundStore, mask: np.ndarray, aim: Aim) -> bool:
    """Whether a user has taken back a change in the place of this mask."""
    undone = [change for change in store.changes() if change.undone]
    return any(covered_share(store, change, grown(mask, REACH), aim) > SAME_PLACE for change in undone)


def lay_over(
    store: BackgroundStore, image: np.ndarray, change: Change, directions: np.ndarray, baseline: float
) -> None:
    """Draws a change into an image, in that image's light.

    `directions` lead from the change's camera to what each cell shows, and `baseline` is between the cameras.
    """
    camera, (x, y, width, height) = store.camera, change.box
    coarse = np.nan_to_num(camera.project(directions @ change.aim.from_base.T), nan=-1e4) - (x, y)
    # With one cell more on each side, so that enlarging is right up to the border.
    wider = np.pad(coarse, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd").astype(np.float32)
    across, down = np.divide(coarse.shape[1::-1], camera.size)
    to_cells = np.array([[across, 0, across / 2 + 0.5], [0, down, down / 2 + 0.5]])
    maps = cv2.warpAffine(wider, to_cells, camera.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    if not (seen := cv2.inRange(maps, (-0.5, -0.5), (width - 0.5, height - 0.5)) > 0).any():
        return
    patch = cv2.remap(
        store.change_picture(change.id), maps, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    around = coverage((seen & (patch[..., 3] == 0)), store.cameras.cells.size) == 1
    relit, covered = relight(patch[..., :3].copy(), image, around), seen & (patch[..., 3] > 127)
    if baseline > NO_PARALLAX:
        differs = covered & (np.max(cv2.split(cv2.absdiff(relit, image)), axis=0) > OTHER_COLOUR)
        side = round(PARALLAX_SLIVER * camera.width) | 1
        if (
            cv2.morphologyEx(differs.view(np.uint8), cv2.MORPH_OPEN, np.ones((side, side))).sum()
            < NEWS * covered.sum()
        ):
            return
    np.copyto(image, relit, where=covered[..., None])


def overlaps(camera: Camera, change: Change, aim: Aim) -> bool:
    """A quick test, which may say yes for a change just outside the picture."""
    reach = sum(np.arctan(widest_ray(camera) / zoom) for zoom in (change.zoom, aim.zoom))
    return bool(change.aim.gaze @ aim.gaze > np.cos(reach))


def covered_share(store: BackgroundStore, change: Change, mask: np.ndarray, aim: Aim) -> float:
    """How much of a change lies under the mask of an image with this aim."""
    if not overlaps(store.camera, change, aim):
        return 0.0
    x, y, width, height = change.box
    ours, seen = store.camera.warp(mask.view(np.uint8), store.camera, aim.to(change.aim))
    theirs = store.change_picture(change.id)[..., 3] > 0
    return float(np.mean((seen & (ours > 0))[y : y + height, x : x + width][theirs]))
