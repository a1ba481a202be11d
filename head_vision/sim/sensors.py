"""What real sensors do to a true image and to true depth. `python -m bench sensors` compares the two."""

from dataclasses import dataclass, fields, replace
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from head_core import Camera

STEP = 0.015  # share of the depth by which neighbouring pixels lie on different surfaces


def smooth_noise(rng: Generator, shape: tuple[int, ...], length: float) -> np.ndarray:
    """With a standard deviation of 1, and alike over about `length` pixels."""
    coarse = rng.standard_normal([int(side / length) + 2 for side in shape[:2]], np.float32)
    noise = cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return noise / noise[::4, ::4].std()


@dataclass(frozen=True)
class DepthSensor:
    """Lengths are in pixels of an image that is 640 wide, and errors in millimetres at one metre."""

    speckle: float = 0.0  # error that differs from pixel to pixel
    waves: float = 0.0  # error that is alike over `wavelength`
    wavelength: float = 10.0
    bow: float = 0.0  # error that is alike over a third of the image
    depth_step: float = 0.0  # between the values that it can report
    swelling: float = 0.0  # of near surfaces over far ones
    smoothing: float = 0.0  # across edges
    raggedness: float = 0.0  # of edges
    misregistration: float = 0.0  # against the colour image
    shadow: float = 0.0  # metres from the projector or the second camera, which cannot see behind things
    edge_holes: float = 0.0  # share of the depth edges that have no value
    edge_gap: float = 0.0  # by which those holes are wider than the edge
    holes: float = 0.0  # share of the image, in patches
    material_holes: float = 0.0  # share of the dark, shiny and glancing surfaces
    sparsity: float = 0.0  # share of single pixels that registration to a finer image leaves empty

    def varied(self, rng: Generator) -> Self:
        """Another sensor of the same kind."""
        values = {each.name: getattr(self, each.name) * rng.lognormal(0, 0.55) for each in fields(self)}
        return replace(self, **values | {"sparsity": min(values["sparsity"], 0.65)})

    def measure(
        self, depth: np.ndarray, camera: Camera, difficulty: np.ndarray, rng: Generator
    ) -> np.ndarray:
        """Metres, with NaN in the holes. `difficulty` is from 0, where a surface returns light well, to 1."""
        pixel, shape = camera.width / 640, depth.shape

        def noise(length: float) -> np.ndarray:
            return smooth_noise(rng, shape, max(length * pixel, 1))

        inverse = 1 / depth
        missing = _occluded(inverse * (self.shadow * camera.fx))
        if swelling := round(self.swelling * pixel):
            inverse = cv2.dilate(
                inverse, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * swelling + 1,) * 2)
            )
        on_edge = cv2.morphologyEx(inverse, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 2 * STEP * inverse
        gaps = on_edge & (noise(14) < 4 * self.edge_holes - 2)
        missing |= cv2.dilate(gaps.view(np.uint8), None, iterations=int(self.edge_gap * pixel)) > 0
        missing |= noise(30) + 0.4 * noise(5) > 3.2 - 8 * self.holes**0.7
        missing |= noise(25) + 0.5 * noise(4) > 4 - 6 * self.material_holes * difficulty
        inverse = cv2.GaussianBlur(inverse, (0, 0), self.smoothing * pixel + 0.01)
        error = (self.speckle * noise(1) + self.waves * noise(self.wavelength)) * (1 + difficulty)
        inverse += 1e-3 * (error + self.bow * noise(200))
        if self.depth_step:
            inverse = np.round(inverse / (1e-3 * self.depth_step)) * (1e-3 * self.depth_step)
        inverse[missing | (inverse < 0.1)] = np.nan

        xs, ys = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in camera.size))
        for axis in (xs, ys):
            axis += pixel * (
                self.misregistration * (rng.normal() + 0.5 * noise(400)) + self.raggedness * noise(5)
            )
        inverse = cv2.remap(inverse, xs, ys, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        inverse[rng.random(shape, np.float32) < self.sparsity] = np.nan
        return np.round(1e3 / inverse) / np.float32(1e3)


DEPTH_SENSORS = {
    "structured light": DepthSensor(
        speckle=0.6, waves=0.7, wavelength=5, bow=1.5, depth_step=2.8, swelling=0.3, smoothing=0.6,
        raggedness=0.8, misregistration=1.5, shadow=0.02, edge_holes=0.3, holes=0.01, material_holes=0.7,
    ),
    "active stereo": DepthSensor(
        speckle=0.3, waves=2.2, wavelength=10, bow=2.5, swelling=1.2, smoothing=1.4, raggedness=1.2,
        misregistration=1.2, shadow=0.025, edge_holes=0.35, edge_gap=0.8, holes=0.005, material_holes=0.3,
    ),
    "coded light": DepthSensor(
        speckle=2, waves=2.5, wavelength=7, bow=3, smoothing=0.6, raggedness=0.6, misregistration=2.5,
        shadow=0.04, edge_holes=0.8, holes=0.06, material_holes=1.1, sparsity=0.35,
    ),
    "time of flight": DepthSensor(
        speckle=2, waves=1.5, wavelength=3, bow=3, smoothing=0.9, raggedness=0.4, misregistration=1.5,
        shadow=0.03, edge_holes=0.7, holes=0.02, material_holes=0.6,
    ),
    "learned stereo": DepthSensor(
        speckle=0.3, waves=0.5, wavelength=20, bow=1.5, swelling=0.4, smoothing=0.3, raggedness=0.2,
        misregistration=0.4, edge_holes=0.6, edge_gap=1,
    ),
}  # fmt: skip


@dataclass(frozen=True)
class CameraFaults:
    """Of one colour camera, beyond what its calibration knows."""

    blur: float = 0.0  # pixels
    gain: tuple[float, ...] = (1.0, 1.0, 1.0)  # of each colour
    vignetting: float = 0.0  # share of the light that the corners lose
    distortion: float = 0.0  # the first radial coefficient

    @classmethod
    def random(cls, rng: Generator, severity: float) -> Self:
        gain = np.exp(severity * (rng.normal(0, 0.12) + rng.normal(0, 0.04, 3)))
        blur, vignetting, distortion = severity * rng.uniform((0, 0, -0.008), (1.2, 0.35, 0.008))
        return cls(blur, tuple(gain), vignetting, distortion)

    def apply(self, image: np.ndarray, camera: Camera) -> np.ndarray:
        if self == CameraFaults():
            return image
        image = camera.resample(image, replace(camera, distortion=(self.distortion, 0, 0, 0)))
        across, down = (np.linspace(-1, 1, side, dtype=np.float32) ** 2 / 2 for side in camera.size)
        light = (1 - self.vignetting * (across + down[:, None]))[..., None] * np.array(self.gain, np.float32)
        return cv2.multiply(cv2.GaussianBlur(image, (0, 0), self.blur + 0.01), light, dtype=cv2.CV_8U)


def _occluded(disparity: np.ndarray) -> np.ndarray:
    """The pixels that something nearer hides from a viewpoint to the right."""
    column = np.arange(disparity.shape[1], dtype=np.float32) - disparity
    return np.minimum.accumulate(column[:, ::-1], axis=1)[:, ::-1] < column - 0.5
