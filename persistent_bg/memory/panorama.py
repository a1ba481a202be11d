"""The remembered room as one picture."""

import cv2
import numpy as np

from persistent_bg.memory.exposure import exposure_gain
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.sphere import in_view, spaced

FEATHER = 4  # a view's weight falls towards its edge with this power, so that parallax leaves no ghosts


def panorama(memory: Keyframes, rows: int = 720) -> np.ndarray:
    """RGB, laid out as in `sphere`, and black where nothing was taught."""
    camera = memory.cameras.small
    with memory.current():
        # The first appearance of each view, thinned where the views are dense.
        chosen = [
            memory.active[index]
            for index in spaced([keyframe.gaze for keyframe in memory.active], 0.75 * memory.spacing)
        ]

        images = [memory.cameras.shrink(memory.store.image(keyframe.record.id)) for keyframe in chosen]

        def draw(
            rows: int, gains: np.ndarray, power: int
        ) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
            sums, parts = np.zeros((2 * rows * rows, 4), np.float32), []
            for keyframe, image, gain in zip(chosen, images, gains, strict=True):
                cells, pixels = in_view(camera, keyframe.pose[:3, :3], rows)
                # Remapping takes no more than 32,767 columns, so the list is folded into rows.
                maps = np.resize(pixels, (len(pixels) // 1024 + 1, 1024, 2)).astype(np.float32)
                colours = cv2.remap(image, maps, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
                colours = colours.reshape(-1, 3)[: len(cells)]
                weights = (
                    np.prod(1.001 - np.abs((2 * pixels + 1) / camera.size - 1), axis=1, keepdims=True)
                    ** power
                )
                sums[cells] += np.column_stack([colours * gain * weights, weights])
                parts.append((cells, colours))
            return sums[:, :3] / np.maximum(sums[:, 3:], 1e-30), parts

        # Each view has its own exposure: they are pulled towards their blend a few times.
        gains = np.ones((len(chosen), 3))
        for _ in range(6):
            blend, parts = draw(60, gains, 0)
            gains = np.reshape(
                [
                    exposure_gain(blend[cells][None], colours[None], np.ones((1, len(cells)), bool))
                    for cells, colours in parts
                ],
                (-1, 3),
            )
        return draw(rows, gains, FEATHER)[0].clip(0, 255).astype(np.uint8).reshape(rows, 2 * rows, 3)
