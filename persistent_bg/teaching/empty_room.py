"""Takes the people out of a view, by the other frames that show the same place."""

from itertools import combinations_with_replacement

import cv2
import numpy as np

from head_core import Camera
from head_core.images import shrink, to_grey
from persistent_bg.memory.exposure import exposure_gain
from persistent_bg.teaching.sweep import changed

VOTING_WIDTH = 320  # pixels, at the most
LIKENESS = 14.0  # mean grey levels between two patches at which they half agree
LEAD = 1.5  # factor by which a patch's votes must beat those of the view's own
CLIPPED, DARK = 245, 12  # grey levels beyond which a ratio says nothing of the exposure
STRONGEST_VIGNETTING = 1.0  # log ratio between the centre and a corner


def without_people(
    image: np.ndarray, others: list[tuple[np.ndarray, np.ndarray]], camera: Camera
) -> np.ndarray:
    """The room looks the same in every frame that shows it, and a person does not. So where more of the other
    frames agree on something else than agree with the image, it takes their colours.

    Each other frame comes with the rotation from its camera's frame to the image's.
    """
    if len(others) < 3:
        return image
    rows, columns = np.ogrid[: camera.height, : camera.width]
    squares = (columns - camera.cx) ** 2 + (rows - camera.cy) ** 2
    off_centre = (255 * squares / squares.max()).astype(np.uint8)
    layers, seen = [image], [np.ones(off_centre.shape, bool)]
    for other, rotation in others:
        # The fourth channel carries how far from its own centre the other frame saw each place.
        neighbour, inside = camera.warp(np.dstack([other, off_centre]), camera, rotation)
        farther_out = (neighbour[..., 3] - off_centre.astype(np.float32)) / 255
        layers.append(
            _match_exposure(cv2.cvtColor(neighbour, cv2.COLOR_RGBA2RGB), image, inside, farther_out)
        )
        seen.append(inside)

    agreement, own_votes = _agreement(layers, seen)
    votes = agreement.sum(axis=1)
    winners = votes.argmax(axis=0)
    # The mean of the frames that agree with the winner has no seams, and less noise.
    weights = np.take_along_axis(agreement, winners[None, None], axis=0)[0] ** 4
    total, weight_sum = np.zeros(image.shape, np.float32), np.full(off_centre.shape, 1e-9, np.float32)
    for layer, inside, small in zip(layers, seen, weights, strict=True):
        weight = cv2.resize(small, camera.size) * inside
        cv2.accumulateProduct(layer.astype(np.float32), cv2.merge([weight] * 3), total)
        weight_sum += weight
    consensus = (total / weight_sum[..., None]).round().astype(np.uint8)
    is_beaten = cv2.resize(votes.max(axis=0) - LEAD * own_votes, camera.size) > 0
    side = camera.width // 30 | 1
    person = cv2.dilate(
        (changed(image, consensus) & is_beaten).view(np.uint8), np.ones((side, side), np.uint8)
    )
    return np.where(person[..., None], consensus, image)


def _agreement(layers: list[np.ndarray], seen: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """From 0 to 1 for each two layers and each patch; and the votes for the first layer's patches."""
    height, width = seen[0].shape
    step = -(-width // VOTING_WIDTH)
    size = width // step, height // step
    patches = size[0] // 2, size[1] // 2
    small = [shrink(layer, size) for layer in layers]
    inside = [shrink(each.astype(np.float32), patches) > 0.99 for each in seen]

    def alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        difference = cv2.transform(cv2.absdiff(first, second), np.full((1, 3), 1 / 3))
        difference = cv2.blur(cv2.resize(difference, patches).astype(np.float32), (3, 3))
        return np.exp2(np.maximum(-((difference / LIKENESS) ** 2), -20))  # denormal numbers would be slow

    agreement = np.zeros((len(layers), len(layers), patches[1], patches[0]), np.float32)
    for a, b in combinations_with_replacement(range(len(layers)), 2):
        agreement[a, b] = agreement[b, a] = alike(small[a], small[b]) * (inside[a] & inside[b])
    # A camera off its axes sees near things elsewhere from other poses. They have moved, and not gone as a
    # person has, so a frame also votes for the image where optical flow brings the two together.
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    pixels = np.dstack(np.meshgrid(np.arange(size[0]), np.arange(size[1]))).astype(np.float32)
    own_votes = agreement[0, 0].copy()
    for other, rigid, sees in zip(small[1:], agreement[0, 1:], inside[1:], strict=True):
        maps = pixels + flow.calc(to_grey(small[0]), to_grey(other), None)
        own_votes += np.maximum(rigid, sees * alike(small[0], cv2.remap(other, maps, None, cv2.INTER_LINEAR)))
    return agreement, own_votes


def _match_exposure(
    neighbour: np.ndarray, image: np.ndarray, inside: np.ndarray, farther_out: np.ndarray
) -> np.ndarray:
    """The neighbour under the image's exposure and vignetting, which would otherwise outvote its border."""
    step = 1 + len(image) // 60
    grid = np.s_[::step, ::step]
    both = np.dstack([image[grid], neighbour[grid]])
    usable = inside[grid] & (both.min(axis=2) > DARK) & (both.max(axis=2) < CLIPPED)
    if np.count_nonzero(usable) < 10:
        return neighbour
    ratios = np.log(image[grid][usable] / neighbour[grid][usable])
    out = farther_out[grid][usable]
    slopes = np.linspace(0, STRONGEST_VIGNETTING, 11)
    left = ratios.mean(axis=1) - slopes[:, None] * out
    slope = slopes[np.median(np.abs(left - np.median(left, axis=1, keepdims=True)), axis=1).argmin()]
    vignetting = np.exp(float(slope) * farther_out)
    gains = exposure_gain(
        image[grid], neighbour[grid] * vignetting[grid][..., None], usable, dark=0.0
    ).tolist()
    matched = cv2.multiply(neighbour, cv2.merge([gain * vignetting for gain in gains]), dtype=cv2.CV_8U)
    # What was clipped may be any brighter.
    return np.maximum(matched, image, out=matched, where=neighbour >= CLIPPED)
