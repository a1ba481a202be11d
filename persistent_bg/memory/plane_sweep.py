"""A stored view's depth, from the parallax between it and its neighbours."""

import cv2
import numpy as np

from head_core import Camera
from head_core.simd import kernel
from persistent_bg.memory.direct_alignment import contrast

NEAREST = 0.45  # metres
MOST_PLANES = 32  # which bounds the time for a view
FIVE = np.ones((5, 5), np.uint8)
WORST = 60  # cost of a pixel that does not match
STEP_PENALTY, JUMP_PENALTY = 3, 40  # costs of a change of one plane, and of more
USUAL_INVERSE_DEPTH, UNUSUAL_COST = 0.3, 0.1  # 1/m, and its cost for each 1/m away, where no image tells


def sweep_planes(
    grey: np.ndarray, neighbours: list[tuple[np.ndarray, Camera, np.ndarray]], camera: Camera
) -> np.ndarray:
    """Inverse depth at half size, by a plane sweep; NaN where no neighbour sees it.

    A neighbour is its image, its camera and the 4×4 motion into its frame."""
    baseline = max(np.linalg.norm(motion[:3, 3]) for *_, motion in neighbours)
    planes = np.linspace(0, 1 / NEAREST, int(np.clip(camera.fx * baseline / NEAREST + 2, 4, MOST_PLANES)))
    half = camera.resized(camera.width // 2, camera.height // 2)
    own = cv2.resize(_detail(grey), half.size)
    costs = np.zeros((len(planes), half.height, half.width), np.float32)
    measured = np.zeros(own.shape, np.uint8)
    for image, lens, motion in neighbours:
        rotation = lens.matrix @ motion[:3, :3] @ np.linalg.inv(half.matrix)
        shift = lens.matrix @ motion[:3, 3]
        warps = [rotation + np.outer(shift, (0, 0, plane)) for plane in planes]
        # A neighbour speaks only where it sees the pixel at every depth.
        far, near = (_warp(np.ones_like(image), warps[end], half, cv2.INTER_NEAREST) for end in (0, -1))
        covered = cv2.erode(far & near, FIVE)
        measured |= covered
        detail = _detail(image)
        for cost, warp in zip(costs, warps, strict=True):
            residual = cv2.min(cv2.absdiff(own, _warp(detail, warp, half, cv2.INTER_LINEAR)), WORST)
            cv2.accumulate(cv2.blur(residual, (3, 3)), cost, covered)
    costs += (UNUSUAL_COST * np.abs(planes - USUAL_INVERSE_DEPTH)).astype(np.float32)[:, None, None]
    total = _smooth_down(costs)
    across = _smooth_down(np.array([cv2.transpose(cost) for cost in costs]))
    for plane, turned in zip(total, across, strict=True):
        plane += cv2.transpose(turned)
    best = cv2.medianBlur(_best(total) * np.float32(planes[1]), 5)
    return np.where(cv2.dilate(measured, FIVE) > 0, best, np.float32(np.nan))


def _warp(image: np.ndarray, warp: np.ndarray, to: Camera, interpolation: int) -> np.ndarray:
    return cv2.warpPerspective(image, warp, to.size, flags=interpolation | cv2.WARP_INVERSE_MAP)


def _detail(grey: np.ndarray) -> np.ndarray:
    """Softened, since only every second pixel is compared."""
    return cv2.GaussianBlur(cv2.convertScaleAbs(contrast(grey), alpha=45, beta=128), (3, 3), 0.6)


@kernel
def _smooth_down(costs: np.ndarray) -> np.ndarray:
    """The sum of the semi-global paths down and up the columns of (plane, row, column) costs."""
    planes, height, width = costs.shape
    total = np.zeros_like(costs)
    for direction in range(2):
        before = np.zeros((planes, width), np.float32)
        now = np.zeros((planes, width), np.float32)
        floor = np.zeros(width, np.float32)
        for step in range(height):
            row = height - 1 - step if direction else step
            least = np.full(width, np.float32(1e9))
            for plane in range(planes):
                below = before[max(plane - 1, 0)]
                same = before[plane]
                above = before[min(plane + 1, planes - 1)]
                cost, out, summed = costs[plane, row], now[plane], total[plane, row]
                for x in range(width):
                    best = min(
                        same[x],
                        min(below[x], above[x]) + np.float32(STEP_PENALTY),
                        floor[x] + np.float32(JUMP_PENALTY),
                    )
                    out[x] = cost[x] + best - floor[x]
                    summed[x] += out[x]
                    least[x] = min(least[x], out[x])
            before, now, floor = now, before, least
    return total


@kernel
def _best(costs: np.ndarray) -> np.ndarray:
    planes, height, width = costs.shape
    best = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            plane = np.argmin(costs[:, y, x])
            low = costs[max(plane - 1, 0), y, x]
            here = costs[plane, y, x]
            high = costs[min(plane + 1, planes - 1), y, x]
            best[y, x] = plane + (
                (low - high) / (2 * (low + high - 2 * here) + 1e-6) if 0 < plane < planes - 1 else 0
            )
    return best
