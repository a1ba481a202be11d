"""Results drawn on images. All pictures are RGB."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product

import cv2
import numpy as np

from active_seg.objects.box import Box
from head_core.geometry import transform

OBJECT = (255, 205, 30)
SURFACE = (70, 150, 255)
FOREGROUND = (255, 60, 90)
TRUTH = (40, 230, 110)
WHITE = (255, 255, 255)
CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]


def tint(image: np.ndarray, mask: np.ndarray, colour: tuple[int, int, int], strength: float) -> np.ndarray:
    row = np.full((1, image.shape[1], 3), colour, np.uint8)
    mixed = cv2.addWeighted(image, 1 - strength, np.repeat(row, len(image), axis=0), strength, 0)
    return cv2.copyTo(mixed, mask.view(np.uint8), image.copy())


def outline(image: np.ndarray, mask: np.ndarray, colour: tuple[int, int, int], width: int = 2) -> np.ndarray:
    """In place."""
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(image, contours, -1, colour, width, cv2.LINE_AA)


def segmentation(
    image: np.ndarray, labels: np.ndarray, box: Box | None, project: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The surface tinted, the object outlined, and its box. `project` gives the pixels of points."""
    picture = outline(tint(image, labels == 1, SURFACE, 0.3), labels == 2, OBJECT)
    return _with_box(picture, box, project) if box else picture


def colour_of(id: int) -> tuple[int, int, int]:
    red, green, blue = _colours(np.array([[0.1 + id * 0.325 % 0.85]]), cv2.COLORMAP_TURBO)[0, 0].tolist()
    return red, green, blue


def scene(
    image: np.ndarray,
    instances: np.ndarray,
    boxes: Mapping[int, Box],
    project: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Each object in a colour of its own, with its id and its box."""
    for id, box in boxes.items():
        mask, colour = instances == id, colour_of(id)
        image = _with_box(outline(tint(image, mask, colour, 0.35), mask, colour), box, project)
    for id in boxes:
        x, y, width, height = cv2.boundingRect((instances == id).view(np.uint8))
        cv2.putText(
            image,
            str(id),
            (x + width // 2, y + height // 2),
            cv2.FONT_HERSHEY_SIMPLEX,
            image.shape[1] / 1000,
            WHITE,
            2,
        )
    return image


def _with_box(picture: np.ndarray, box: Box, project: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """In place."""
    corners = transform(box.pose, CORNERS * box.size)
    if corners[:, 2].min() > 0.01:
        pixels = np.rint(16 * np.nan_to_num(project(corners), nan=-1e4)).astype(np.int32)
        cv2.polylines(picture, [pixels[list(edge)] for edge in EDGES], False, WHITE, 1, cv2.LINE_AA, shift=4)
    return picture


def foreground(
    image: np.ndarray, mask: np.ndarray, known: np.ndarray, boxes: Iterable[tuple[int, ...]] = ()
) -> np.ndarray:
    """The foreground tinted, and the unknown greyed."""
    picture = outline(tint(tint(image, ~known, (90, 90, 90), 0.7), mask, FOREGROUND, 0.35), mask, FOREGROUND)
    for box in boxes:
        cv2.rectangle(picture, box, WHITE, 1)
    return picture


def disparity(values: np.ndarray) -> np.ndarray:
    """Near is red, far is blue, and unknown is black."""
    known, sample = np.isfinite(values), values[::4, ::4]
    low, high = np.nanpercentile(sample, (1, 99.5)) if np.isfinite(sample).any() else (0, 1)
    colours = _colours((values - float(low)) / float(max(high - low, 1)), cv2.COLORMAP_TURBO)
    return cv2.copyTo(colours, known.view(np.uint8))


def heat(share: np.ndarray) -> np.ndarray:
    return _colours(_strength(share), cv2.COLORMAP_INFERNO)


def activity(panorama: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The activity map over the room, cut to the part that was taught."""
    strength = cv2.resize(_strength(share), panorama.shape[1::-1])
    cover = np.minimum(3 * strength, 0.75)
    room = cv2.convertScaleAbs(panorama, alpha=0.85)
    picture = cv2.blendLinear(room, _colours(0.25 + 0.75 * strength, cv2.COLORMAP_INFERNO), 1 - cover, cover)
    return taught_part(panorama, picture)


def taught_part(panorama: np.ndarray, picture: np.ndarray | None = None) -> np.ndarray:
    """The panorama, or a picture laid out like it, without its black margins."""
    x, y, width, height = cv2.boundingRect(~cv2.inRange(panorama, (0, 0, 0), (0, 0, 0)))
    return (panorama if picture is None else picture)[
        y : y + (height or len(panorama)), x : x + (width or panorama.shape[1])
    ]


def _strength(share: np.ndarray) -> np.ndarray:
    """1 at the busiest direction, unless hardly anything happened at all."""
    known = np.nan_to_num(share).astype(np.float32)
    return known / max(float(known.max()), 0.05)


def _colours(values: np.ndarray, colour_map: int) -> np.ndarray:
    levels = (np.fmin(np.fmax(values, 0), 1) * 255).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(levels, colour_map), cv2.COLOR_BGR2RGB)
