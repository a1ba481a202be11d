"""Synthesizes what the empty room should look like from a pose."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from head_core.images import box_mean
from head_core.simd import kernel
from persistent_bg.foreground import spread
from persistent_bg.foreground.rendering import render
from persistent_bg.memory.aim import Aim, spaced
from persistent_bg.memory.exposure import exposure_gain
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.masks import WHOLE, box_around
from persistent_bg.memory.query import Query
from persistent_bg.memory.results import Pose

MOST_VIEWS, RIVALS = 8, 4  # that fill the picture, and that may also replace what is filled
GAIN_SAMPLES = 300  # pixels at the most, which fix a median to a fraction of a percent
LEAST_OVERLAP = 20  # samples from which a view's exposure is matched to the others, and not to the image
BETTER = 0.8  # share of the mismatch that a rival must stay under
SMEAR_GAIN = 1.01  # factor by which a longer smear must fit better
BESIDE = np.radians(3.6)  # a view this near to another shows nothing more
CLOSE_ENOUGH = 24  # grey levels, summed over the colours
OTHER_LIGHTS = 2  # further appearances of the best place that may stand in for it
# Mismatches of light, against the best keyframe's: up to which another is a rival, and may still fill.
ALIKE_LIGHT, USABLE_LIGHT = 0.04, 0.12
SEAM = 12  # cells around a gap, in which a view that only fills it is matched
BLUR_LENGTHS = (2, 3, 5, 7)  # cells
# An even length has half a cell at each end, so that it stays centred.
SMEARS = {n: np.convolve(np.ones(n) / n, 1 if n % 2 else (0.5, 0.5)) for n in (1, *BLUR_LENGTHS)}


@dataclass(frozen=True)
class SynthesizedView:
    colours: np.ndarray  # (3, height, width), under the image's exposure and white balance
    known: np.ndarray
    clipped_at: np.ndarray  # (3,): where the stored white lies now
    spread: np.ndarray | None = None  # (6, height, width) under that exposure, and negative where not learnt
    keyframe: Keyframe | None = None  # the one that suits the image best


def synthesize(memory: Keyframes, query: Query, pose: Pose) -> SynthesizedView:
    """The colour planes that the image's cells should have.

    The nearest views in the most alike light are warped through their depth and fill the picture in turn.
    Where two can differ, by parallax or by being other appearances, each cell takes the one nearer to the
    image.
    """
    seen, unlike = query.planes, memory.by_light(query, pose.aim)
    # Where nothing is known it stays the image, so that the edge of the known is no edge in the picture.
    expected, known = seen.copy(), np.zeros(seen.shape[1:], bool)
    keyframes, white, spreads = _choose(unlike), np.full(3, 255, np.float32), None
    for rank, keyframe in enumerate(keyframes):
        same_view = keyframe.record.view == keyframes[0].record.view
        is_alike = rank > 0 and unlike[keyframe] < unlike[keyframes[0]] + ALIKE_LIGHT
        is_rival = is_alike and (same_view or (rank < RIVALS and memory.may_have_parallax(keyframe)))
        settled = known
        if is_rival:  # only what the views so far got wrong is drawn again
            wrong = box_mean(difference := _summed_difference(seen, expected), 3)
            settled = known & (cv2.dilate(wrong, None) < CLOSE_ENOUGH)
        if not (box := box_around(~settled, SEAM)):
            continue
        colours, sources = render(memory, keyframe, pose, settled, WHOLE if is_rival or same_view else box)
        # Another appearance shows something else than the views so far, so it is matched to the image.
        gain = _gain(colours, sources, known, seen, seen if same_view else expected)
        taken = (inside := sources >= 0) > known
        if not rank:
            white *= gain
        elif is_rival:
            rival = box_mean(_difference_with(colours, gain, inside, seen, difference), 3)
            taken |= (inside > settled) & (rival < BETTER * wrong)
        _draw(colours, gain, taken, expected)
        if (stored := memory.spread(keyframe)) is not None:
            spreads = spread.unlearnt(known.shape) if spreads is None else spreads
            spread.gather(stored, sources, taken, gain, spreads)
        known |= inside
    # What daily life has shown of screens and leaves holds in every light.
    learnt = _newest_learnt(unlike, pose.aim, memory.spacing)
    if learnt and learnt is not keyframes[0] and (stored := memory.spread(learnt)) is not None:
        spreads = spread.unlearnt(known.shape) if spreads is None else spreads
        spread.widen(stored, render(memory, learnt, pose)[1], spreads)
    _blur_like(expected, seen)
    return SynthesizedView(expected, known, white, spreads, keyframes[0] if keyframes else None)


def _blur_like(expected: np.ndarray, seen: np.ndarray) -> None:
    """Smears `expected`, in place, as far as the camera's motion smeared `seen`."""
    target, sharp = (cv2.Laplacian(planes[1], cv2.CV_32F) for planes in (seen, expected))

    def likeness(size: tuple[int, int]) -> float:
        detail = _smear(sharp, size)
        return float(np.vdot(detail, target) / np.sqrt(np.vdot(detail, detail) + 1))

    size, best = (1, 1), likeness((1, 1))
    for axis in range(2):
        for length in BLUR_LENGTHS:
            trial = (length, size[1]) if axis == 0 else (size[0], length)
            if (score := likeness(trial)) < SMEAR_GAIN * best:
                break
            size, best = trial, score
    for plane in expected if size != (1, 1) else ():
        plane[:] = _smear(plane, size)


def _smear(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return plane if size == (1, 1) else cv2.sepFilter2D(plane, -1, SMEARS[size[0]], SMEARS[size[1]])


def _choose(unlike: dict[Keyframe, float]) -> list[Keyframe]:
    """The best keyframe with some other appearances of its view, and then others in a usable light that are
    not right beside one already taken."""
    least = next(iter(unlike.values()), 0)
    keyframes = [keyframe for keyframe, mismatch in unlike.items() if mismatch < least + USABLE_LIGHT]
    appearances = [keyframe for keyframe in keyframes if keyframe.record.view == keyframes[0].record.view]
    others = spaced([keyframe.aim for keyframe in keyframes], BESIDE, MOST_VIEWS)[1:]
    chosen = [*appearances[: 1 + OTHER_LIGHTS], *(keyframes[index] for index in others)]
    return list(dict.fromkeys(chosen))[:MOST_VIEWS]


def _newest_learnt(keyframes: Iterable[Keyframe], aim: Aim, spacing: float) -> Keyframe | None:
    """Of those that were learnt nearest to an aim."""
    distances = {keyframe: aim.distance(keyframe.aim) for keyframe in keyframes if keyframe.record.learnt}
    reach = min(distances.values(), default=0) + spacing / 4
    return max(
        (each for each in distances if distances[each] < reach), key=lambda each: each.record.id, default=None
    )


@kernel
def _summed_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    summed = np.zeros_like(first[0])
    flat = summed.ravel()
    for channel in range(3):
        ours, theirs = first[channel].ravel(), second[channel].ravel()
        for i in range(flat.size):
            flat[i] += abs(ours[i] - theirs[i])
    return summed


@kernel
def _difference_with(
    colours: np.ndarray, gain: np.ndarray, inside: np.ndarray, seen: np.ndarray, difference: np.ndarray
) -> np.ndarray:
    """What the summed `difference` from the image would be if some cells were drawn from another view."""
    summed = np.zeros_like(difference)
    flat, drawn, old = summed.ravel(), inside.ravel(), difference.ravel()
    for channel in range(3):
        source, wanted, factor = colours[channel].ravel(), seen[channel].ravel(), gain[channel]
        for i in range(flat.size):
            flat[i] += abs(min(source[i] * factor, np.float32(255)) - wanted[i])
    for i in range(flat.size):
        new, kept = flat[i], old[i]
        flat[i] = new if drawn[i] else kept
    return summed


@kernel
def _gain(
    colours: np.ndarray, sources: np.ndarray, known: np.ndarray, seen: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """That of a view's exposure: from its overlap with the `target` so far or, with too little, the image."""
    inside = sources[::4, ::4] >= 0
    shared = inside & known[::4, ::4]
    planes, usable = (target, shared) if np.count_nonzero(shared) > LEAST_OVERLAP else (seen, inside)
    ours, theirs = planes[:, ::4, ::4].transpose(1, 2, 0), colours[:, ::4, ::4].transpose(1, 2, 0)
    return exposure_gain(ours, theirs, usable, 1.0, 1 + np.count_nonzero(usable) // GAIN_SAMPLES)


@kernel
def _draw(colours: np.ndarray, gain: np.ndarray, taken: np.ndarray, planes: np.ndarray) -> None:
    """Copies some cells under a gain."""
    chosen = taken.ravel()
    for channel in range(3):
        source, plane, factor = colours[channel].ravel(), planes[channel].ravel(), gain[channel]
        for i in range(chosen.size):
            value, old = min(source[i] * factor, np.float32(255)), plane[i]
            plane[i] = value if chosen[i] else old
