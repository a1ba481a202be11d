"""Checks on the arrays that users hand in."""

from functools import cache

import cv2
import numpy as np

from head_core.errors import InputError

MIN_SIDE, MAX_SIDE, MAX_PIXELS = 16, 8192, 2**25
NEAREST_SCENE, FARTHEST_SCENE = 0.02, 100.0  # metres, of a plausible median depth


def check_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE or max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise InputError(
            f"an image of {width}×{height} is outside the limits: "
            f"{MIN_SIDE} to {MAX_SIDE} pixels a side and {MAX_PIXELS / 1e6:.1f} megapixels"
        )


def check_image(image: np.ndarray, name: str, size: tuple[int, int] | None = None) -> np.ndarray:
    """The image, contiguous, if it is RGB or grey uint8 of that size."""
    if not isinstance(image, np.ndarray):
        raise TypeError(f"the {name} must be a NumPy array, not {type(image).__name__}")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
        raise InputError(f"the {name} must be RGB or grey uint8, not {image.dtype} of shape {image.shape}")
    height, width = image.shape[:2]
    check_size(width, height)
    if size is not None and (width, height) != size:
        raise InputError(f"the {name} is {width}×{height}, but {size[0]}×{size[1]} is expected")
    return np.ascontiguousarray(image)


def to_grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def to_rgb(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)


def halves(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The left and the right view of a side-by-side image."""
    if image.shape[1] % 2:
        raise InputError(f"a side-by-side image needs an even width, not {image.shape[1]}")
    left, right = np.hsplit(image, 2)
    return np.ascontiguousarray(left), np.ascontiguousarray(right)


class BitDepth:
    """Many cameras put 10, 12 or 14 bits into the low end of a 16-bit image, and do not say so.

    The depth is the least that has held all of one camera's values so far, so that it does not flicker.
    """

    def __init__(self) -> None:
        self.bits = 8

    def to_8_bits(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.dtype == np.uint8:
            return pixels
        if pixels.dtype != np.uint16:
            raise InputError(f"a camera's image must have 8 or 16 bits without a sign, not {pixels.dtype}")
        used = int(np.atleast_3d(pixels)[..., :3].max()).bit_length()  # alpha aside
        self.bits = max(self.bits, used + used % 2)
        return (pixels >> (self.bits - 8)).astype(np.uint8)


def to_metres(depth: np.ndarray, scale: float = 0.0) -> np.ndarray:
    """float32 with NaN for the unknown. `scale` is the metres of one unit; 0: millimetres in 16 bits, else
    metres."""
    if not 0 <= scale < np.inf:
        raise InputError(f"the depth scale must be a positive number of metres, not {scale}")
    scale = scale or (0.001 if depth.dtype == np.uint16 else 1.0)
    metres = depth.astype(np.float32) * np.float32(scale)
    metres[~((metres > 0) & (metres < np.inf))] = np.nan
    sample = metres[::8, ::8]
    if (known := sample[sample > 0]).size and not NEAREST_SCENE < (
        typical := np.median(known)
    ) < FARTHEST_SCENE:
        raise InputError(
            f"with a depth scale of {scale:g} m for each unit, the scene is {typical:.3g} m away; give the "
            "true scale with --depth-scale or the parameter depth_scale, such as 0.001 for millimetres"
        )
    return metres


def box_mean(plane: np.ndarray, side: int) -> np.ndarray:
    """Of float32. OpenCV's box filter sums in doubles, which takes twice as long for small boxes."""
    taps = _box_taps(side)
    return cv2.sepFilter2D(plane, -1, taps, taps)


@cache
def _box_taps(side: int) -> np.ndarray:
    return np.full(side, 1 / side, np.float32)


def shrink(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Average down to (width, height). Halving first is several times faster than one large step."""
    while image.shape[1] >= 4 * size[0] and not (image.shape[0] % 2 or image.shape[1] % 2):
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return image if image.shape[1::-1] == size else cv2.resize(image, size, interpolation=cv2.INTER_AREA)
