"""Separates a change of light from a change of the scene.

Light multiplies: it keeps a surface's texture, and its edges are soft or lie between two lit
surfaces. So the light is read off where the picture is provably still the room, and carried from there
over the rest.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from head_core.images import box_mean
from head_core.simd import kernel, quick_log
from persistent_bg.memory.light import DARK

# Changes of light are log ratios, of the image against the synthesized room.
CLIPPED = 250  # grey levels
WINDOW = 5  # cells over which texture is compared
USUAL_LIGHT = 0.06  # within which a cell is lit as most are
DARKEST_SHADOW = np.float32(-0.6)  # anything darker must keep the room's texture to be a shadow
SHARP_EDGE, LIGHT_STEP = (
    np.ones((11, 11), np.uint8),
    0.12,
)  # the band around a step of light, and the least step
# A cell may be light alone if its texture changes by less than this, against its noise and a share of its
# texture, and its tint by less than this much plus a share of the change in brightness.
SAME_TEXTURE, TEXTURE_SLACK = 1.2, 0.2
SAME_TINT, TINT_SLACK = 0.04, 0.45
# A connected part of such cells is the room, and not a coat of its colour, if this share of the picture,
# times 4.5, is in it and lit as usual, or if this share of the room's texture shows in it.
SEEDED, KEPT_TEXTURE = 0.03, 0.3
FORGETTING = 0.35  # share of the light that is carried from one block of a gap to the next


@dataclass(frozen=True)
class Illumination:
    gains: np.ndarray  # (3, height, width): the light against the expected
    noise: np.ndarray  # of a tint, as a log ratio
    agreement: np.ndarray  # of the textures, 0 to 1
    proven: np.ndarray
    unchanged: np.ndarray
    glare: np.ndarray  # which hides what is there


def estimate(seen: np.ndarray, expected: np.ndarray, known: np.ndarray, white: np.ndarray) -> Illumination:
    ratios, room = _log_ratios(seen, expected)
    glare = _unclip(
        ratios.reshape(3, -1), seen.reshape(3, -1), expected.reshape(3, -1), np.minimum(white, 255) - 5
    ).reshape(known.shape)
    light, usable = box_mean(ratios[1], WINDOW), known & ~glare
    details = ratios[1] - light, room - box_mean(room, WINDOW)
    change, texture = (box_mean(detail * detail, WINDOW) for detail in details)
    noise = _noise(seen[1], details[0], ratios, usable)

    tint_noise, agreement, quiet, seeds = _cues(seen[1], ratios, change, texture, noise, usable)
    count, parts = cv2.connectedComponents(quiet, connectivity=4)
    proven, coarse = _carry(parts, count, seeds, details[0], details[1], ratios)
    gains = np.empty_like(seen)
    for plane, gain in zip(np.exp(coarse), gains, strict=True):
        cv2.resize(plane, known.shape[::-1], gain)
    # The band along a sharp edge of light proves nothing itself, so it may take the light of either side.
    carried = cv2.resize(coarse[1], known.shape[::-1])
    level = cv2.copyTo(light, proven.view(np.uint8), carried.copy())
    _steps_at_edges(ratios[1], carried, cv2.erode(level, SHARP_EDGE), cv2.dilate(level, SHARP_EDGE))
    gains *= np.exp(carried)
    return Illumination(gains, tint_noise, agreement, proven, seeds, glare)


@kernel
def _log_ratios(seen: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Also returns the logarithm of the room's green."""
    ratios, room = np.empty_like(seen), np.empty_like(seen[0])
    now, stored, flat = seen.ravel(), expected.ravel(), ratios.ravel()
    for i in range(now.size):
        flat[i] = quick_log((now[i] + DARK) / (stored[i] + DARK))
    stored, flat = expected[1].ravel(), room.ravel()
    for i in range(stored.size):
        flat[i] = quick_log(stored[i] + DARK)
    return ratios, room


@kernel
def _steps_at_edges(
    measured: np.ndarray, carried: np.ndarray, darkest: np.ndarray, brightest: np.ndarray
) -> None:
    """Replaces the `carried` light by what each cell adds to it."""
    for y in range(measured.shape[0]):
        for x in range(measured.shape[1]):
            is_edge = brightest[y, x] - darkest[y, x] > np.float32(LIGHT_STEP)
            step = min(max(measured[y, x], darkest[y, x]), brightest[y, x]) - carried[y, x]
            carried[y, x] = step if is_edge else np.float32(0)


@kernel
def _unclip(ratios: np.ndarray, seen: np.ndarray, expected: np.ndarray, white: np.ndarray) -> np.ndarray:
    """A clipped colour only bounds its ratio, so it follows the others.

    Returns where new glare clips all three.
    """
    glare = np.zeros(ratios.shape[1], np.bool_)
    for channel in range(3):  # first, where anything is clipped
        now, stored, limit = seen[channel], expected[channel], white[channel]
        for i in range(glare.size):
            glare[i] |= (now[i] > np.float32(CLIPPED)) | (stored[i] > limit)
    for i in range(glare.size):
        if glare[i]:
            total, count = np.float32(0), 0
            for channel in range(3):
                if seen[channel, i] <= CLIPPED and expected[channel, i] <= white[channel]:
                    total, count = total + ratios[channel, i], count + 1
            others = total / max(count, 1)
            for channel in range(3):
                if seen[channel, i] > CLIPPED:
                    ratios[channel, i] = max(ratios[channel, i], others)
                if expected[channel, i] > white[channel] and count:
                    ratios[channel, i] = min(ratios[channel, i], others)
            glare[i] = (
                min(seen[0, i], seen[1, i], seen[2, i]) > CLIPPED
                and max(ratios[0, i], ratios[1, i], ratios[2, i]) > USUAL_LIGHT
            )
    return glare


@kernel
def _noise(green: np.ndarray, change: np.ndarray, ratios: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Of brightness and of tint, in grey levels. Video coding makes the second much the larger."""
    samples, count = np.zeros((2, green.size // 32 + 64), np.float32), 0
    for y in range(2, green.shape[0], 6):
        for x in range(2, green.shape[1] - 3, 6):
            if usable[y, x] and count < samples.shape[1]:
                step = ratios[2, y, x] - ratios[1, y, x] - ratios[2, y, x + 3] + ratios[1, y, x + 3]
                samples[0, count] = abs(change[y, x]) * (green[y, x] + DARK)
                samples[1, count] = 0.7 * abs(step) * (green[y, x] + DARK)
                count += 1
    return np.array([max(1.48 * np.median(row[: count + 1]), 0.5) for row in samples], np.float32)


@kernel
def _cues(
    green: np.ndarray,
    ratios: np.ndarray,
    change: np.ndarray,
    texture: np.ndarray,
    noise: np.ndarray,
    known: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The tint's noise, the agreement of the textures, the cells that light alone could explain, and those
    among them that are lit as most are."""
    f, brightness_noise, colour_noise = np.float32, noise[0], noise[1]
    tint_noise, new_texture, agreement = np.empty((3, *green.shape), np.float32)
    quiet = np.empty(green.shape, np.uint8)
    seeds = np.empty(green.shape, np.uint8)
    for y in range(green.shape[0]):
        for x in range(green.shape[1]):
            deviation = brightness_noise / (green[y, x] + DARK)
            tint_noise[y, x] = colour_noise / (green[y, x] + DARK)
            new_texture[y, x] = change[y, x] / (
                f(2) * deviation * deviation + f(TEXTURE_SLACK) * texture[y, x] + f(1e-4)
            )
            kept = max(texture[y, x] - f(1.5) * change[y, x], f(0))
            agreement[y, x] = kept / (texture[y, x] + f(2) * deviation * deviation + f(1e-4))
        for x in range(green.shape[1]):
            level = ratios[1, y, x]
            tint = max(abs(ratios[0, y, x] - level), abs(ratios[2, y, x] - level))
            calm = (
                (new_texture[y, x] < f(SAME_TEXTURE))
                & (tint < f(SAME_TINT) + f(3) * tint_noise[y, x] + f(TINT_SLACK) * abs(level))
                & known[y, x]
            )
            quiet[y, x] = calm & ((level > DARKEST_SHADOW) | (agreement[y, x] > f(0.5)))
            seeds[y, x] = calm & (abs(level) < f(USUAL_LIGHT))
    return tint_noise, agreement, quiet, seeds


@kernel
def _carry(
    parts: np.ndarray,
    count: int,
    seeds: np.ndarray,
    change: np.ndarray,
    texture: np.ndarray,
    ratios: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The quiet parts that hold enough seeds or keep the room's texture, and their ratios on a grid of a
    quarter the size, spread over its gaps."""
    height, width = parts.shape
    votes = np.zeros(count, np.int32)
    products = np.zeros((count, 3), np.float32)
    for y in range(height):
        for x in range(y & 1, width, 2):
            part = np.uint32(parts[y, x])
            stored = texture[y, x]
            now = texture[y, x] + change[y, x]
            votes[part] += 9 if seeds[y, x] else -1
            for index, term in enumerate((stored * now, (stored * now) ** 2, stored * stored)):
                products[part, index] += term
    # Summed over a whole part, a texture too faint to see in any one place still correlates.
    lit = products[:, 0] > np.maximum(4 * np.sqrt(products[:, 1]), KEPT_TEXTURE * products[:, 2])
    lit |= votes > SEEDED * height * width
    lit[0] = False
    rows, columns = max(height // 4, 1), max(width // 4, 1)
    proven = np.empty((height, width), np.bool_)
    sums = np.zeros((rows, columns, 4), np.float32)
    blocks = (np.arange(width) * columns // width).astype(np.uint32)
    for y in range(height):
        for x in range(width):
            proven[y, x] = lit[np.uint32(parts[y, x])]
        row = np.uint32(y * rows // height)
        for x in range(np.uint32(~y & 1), np.uint32(width), 2):
            weight = np.float32(proven[y, x])
            for channel in range(3):
                sums[row, blocks[x], channel] += weight * ratios[channel, y, x]
            sums[row, blocks[x], 3] += weight
    # A filter that forgets quickly, in four directions: a gap takes after the nearest proven cells.
    spread = _smear_down(_smear_down(sums).transpose(1, 0, 2).copy()).transpose(1, 0, 2)
    local = np.empty((3, rows, columns), np.float32)
    for channel in range(3):
        for y in range(rows):
            for x in range(columns):
                total = 8 * sums[y, x, channel] + spread[y, x, channel]
                local[channel, y, x] = total / (8 * sums[y, x, 3] + spread[y, x, 3] + 1e-4)
    return proven, local


@kernel
def _smear_down(blocks: np.ndarray) -> np.ndarray:
    """Adds what is carried down and up the first axis."""
    source = blocks.reshape(len(blocks), -1)
    total = source.copy()
    for direction in range(2):
        carried = np.zeros(source.shape[1], np.float32)
        for step in range(len(source)):
            row = len(source) - 1 - step if direction else step
            for i in range(carried.size):
                total[row, i] += carried[i]
                carried[i] = np.float32(FORGETTING) * (carried[i] + source[row, i])
    return total.reshape(blocks.shape)
