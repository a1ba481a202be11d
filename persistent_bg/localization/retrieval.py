"""Finds candidates for where an image looks, by sliding its thumbnail over those of the stored views."""

from collections.abc import Iterator

import cv2
import numpy as np
import scipy

from head_core.geometry import rotation_about
from persistent_bg.memory.aim import Aim, spaced
from persistent_bg.memory.direct_alignment import ContrastPyramid, contrast
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes

CANDIDATES = 8  # in each round
THUMBNAIL_PIXELS = 2400  # enough to tell views apart, and to start an alignment
REACH = 0.38  # share of the thumbnail's size by which it slides
OTHER_ZOOMS = (0.89, 1.12, 0.8, 1.26, 0.71, 1.41)  # against a view's, which are tried last


class Retrieval:
    def __init__(self, memory: Keyframes, known: dict[Keyframe, np.ndarray]) -> None:
        self.memory, self.indexed = memory, memory.all
        camera = memory.camera
        # Equal angles for each pixel, so that a turn is nearly a shift.
        extent = np.minimum(camera.field_of_view, 1.5) * 0.96
        self._pitch = float(np.sqrt(extent.prod() / THUMBNAIL_PIXELS))
        self._size = np.maximum(np.rint(extent / self._pitch).astype(int), 8)
        across, down = np.meshgrid(
            *((np.arange(count) - (count - 1) / 2) * self._pitch for count in self._size)
        )
        angle = np.hypot(across, down)
        self._plane = (across + 1j * down) * np.sinc(angle / np.pi) / np.cos(angle)
        self._level = int(np.clip(np.log2(self._pitch * camera.fx) + 0.3, 0, 3))
        self._reach = (self._size * REACH).astype(int)
        self._shape = [
            scipy.fft.next_fast_len(int(side), real=True) for side in (self._size + self._reach)[::-1]
        ]
        self._columns, self._rows = (np.arange(-reach, reach + 1) for reach in self._reach)
        overlap = np.outer(1 - np.abs(self._rows) / self._size[1], 1 - np.abs(self._columns) / self._size[0])
        self._weights = (overlap**-0.5).astype(np.float32)

        chosen = {
            memory.active[index].record.view
            for index in spaced([keyframe.aim for keyframe in memory.active], memory.spacing)
        }
        self._keyframes = [
            keyframe for keyframe in memory.active if keyframe.record.view in chosen
        ]  # with all their appearances
        # A store that is only refreshed keeps most of its thumbnails.
        self.thumbnails: dict[Keyframe, np.ndarray] = {
            each: known[each]
            if each in known
            else self._thumbnail(ContrastPyramid(memory.store.preview(each.record.id)), _roll(each.pose))
            for each in self._keyframes
        }
        self._spectra = scipy.fft.rfft2(np.array(list(self.thumbnails.values())), self._shape)

    def rounds(self, image: ContrastPyramid, upright: np.ndarray) -> Iterator[list[tuple[Keyframe, Aim]]]:
        """Views, each with an aim of the camera: by the whole image, then by its parts, since something may
        be in the way, and then at other zooms. `upright` is any pose with the camera's roll."""
        roll = _roll(upright)
        thumbnail = self._thumbnail(image, roll)
        yield self._candidates(thumbnail, roll)
        across = np.linspace(-1, 1, thumbnail.shape[1])
        parts = across < -0.3, across > 0.3, across < 0.3, across > -0.3, np.abs(across) > 0.4
        yield [candidate for part in parts for candidate in self._candidates(thumbnail * part, roll)]
        yield [
            candidate
            for zoom in OTHER_ZOOMS
            for candidate in self._candidates(self._thumbnail(image, roll, zoom), roll, zoom)[:2]
        ]

    def _candidates(
        self, thumbnail: np.ndarray, roll: float, zoom: float = 1.0
    ) -> list[tuple[Keyframe, Aim]]:
        product = self._spectra * scipy.fft.rfft2(thumbnail, self._shape).conj()
        rows = scipy.fft.ifft(product, axis=1, overwrite_x=True)[:, self._rows]
        scores = (scipy.fft.irfft(rows, self._shape[1], axis=2)[..., self._columns] * self._weights).reshape(
            len(product), -1
        )
        candidates = []
        for key in np.argsort(-scores.max(axis=1))[:CANDIDATES]:
            keyframe = self._keyframes[key]
            row, column = divmod(scores[key].argmax(), len(self._columns))
            pitch = self._pitch / keyframe.aim.zoom
            turn = rotation_about(np.array([-self._rows[row], self._columns[column], 0]) * pitch)
            level = keyframe.aim.rotation @ rotation_about((0, 0, -_roll(keyframe.pose)))
            candidates.append(
                (keyframe, Aim(level @ turn @ rotation_about((0, 0, roll)), keyframe.aim.zoom * zoom))
            )
        return candidates

    def _thumbnail(self, image: ContrastPyramid, roll: float, zoom: float = 1.0) -> np.ndarray:
        camera, plane = self.memory.camera, zoom * self._plane * np.exp(-1j * roll)
        maps = (
            (plane.real * camera.fx + camera.cx) / 2**self._level,
            (plane.imag * camera.fy + camera.cy) / 2**self._level,
        )
        grey = image.grey(self._level).astype(np.float32, copy=False)
        thumbnail = contrast(
            cv2.remap(grey, *np.array(maps, np.float32), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE),
            self._level + 1,
        )
        return thumbnail / (np.linalg.norm(thumbnail) + np.float32(1))


def _roll(pose: np.ndarray) -> float:
    """The turn about the optical axis from a level camera to this one."""
    return float(np.arctan2(-pose[2, 0], -pose[2, 1]))
