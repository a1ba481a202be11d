"""Surfaces painted from a seed."""

import colorsys

import cv2
import numpy as np
from numpy.random import Generator


def colour(
    rng: Generator, saturation: tuple[float, float] = (0.3, 0.9), value: tuple[float, float] = (0.3, 0.95)
) -> np.ndarray:
    return 255 * np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(*value)))


def grain(rng: Generator, size: int, stretch: int = 1) -> np.ndarray:
    """Noise with detail at every scale and a standard deviation of 1."""
    layers = [
        cv2.resize(
            rng.standard_normal((cells, max(cells // stretch, 2)), np.float32),
            (size, size),
            interpolation=cv2.INTER_CUBIC,
        )
        for cells in (size // 64, size // 16, size // 6, size // 3)
    ]
    return np.sum(layers, axis=0) / np.std(np.sum(layers, axis=0))


def plain(rng: Generator, size: int, base: np.ndarray, roughness: float, stretch: int = 1) -> np.ndarray:
    return _shade(rng, np.full((size, size, 3), base), roughness, stretch)


def wood(rng: Generator, size: int) -> np.ndarray:
    return plain(
        rng, size, np.array([190, 145, 100]) * rng.uniform(0.7, 1.1) + rng.normal(0, 4, 3), 0.11, stretch=6
    )


def label(rng: Generator, size: int, base: np.ndarray | None = None) -> np.ndarray:
    """Print, as on a carton or a poster."""
    image = np.full((size, size, 3), colour(rng) if base is None else base, np.uint8)
    inks = [colour(rng).tolist(), (235, 235, 230), (30, 30, 35)]
    for _ in range(9):
        ink, corner = inks[rng.integers(3)], rng.integers(0, size, 2)
        extent = rng.integers(size // 24, size // 5, 2)
        if rng.random() < 0.5:
            cv2.rectangle(image, corner.tolist(), (corner + extent).tolist(), ink, -1)
        else:
            cv2.ellipse(
                image,
                corner.tolist(),
                (extent // 2).tolist(),
                rng.uniform(0, 180),
                0,
                360,
                ink,
                -1,
                cv2.LINE_AA,
            )
    for _ in range(9):
        word = "".join(map(chr, rng.integers(65, 91, rng.integers(3, 9))))
        at = rng.integers(0, size, 2) - (size // 6, 0)
        scale = size / 512 * rng.uniform(0.8, 2)
        cv2.putText(
            image, word, at.tolist(), cv2.FONT_HERSHEY_SIMPLEX, scale, inks[rng.integers(3)], 2, cv2.LINE_AA
        )
    return _shade(rng, image, 0.05)


def shelves(rng: Generator, size: int) -> np.ndarray:
    """Rows of books."""
    image, pitch = np.full((size, size, 3), 45, np.uint8), size // 5
    for floor in range(pitch, size + 1, pitch):
        x = 0
        while x < size:
            width = int(rng.integers(size // 40, size // 9))
            height = int(pitch * rng.uniform(0.5, 0.85))
            image[floor - height : floor, x : x + width - 2] = colour(rng, (0.1, 0.7))
            x += width + int(rng.random() < 0.2) * size // 10
        image[floor - size // 60 : floor] = (170, 140, 105)
    return _shade(rng, image, 0.05)


def cloth(rng: Generator, size: int) -> np.ndarray:
    """Plain or striped, and often as dull as real clothes."""
    image = np.full((size, size, 3), colour(rng, (0, 0.8), (0.1, 0.9)))
    if rng.random() < 0.3:
        image[np.arange(size) // (size // 12) % 2 == 0] = colour(rng)
    return _shade(rng, image, 0.07)


def _shade(rng: Generator, image: np.ndarray, roughness: float, stretch: int = 1) -> np.ndarray:
    shading = 1 + roughness * grain(rng, len(image), stretch)[..., None]
    return np.clip(image * shading, 0, 255).astype(np.uint8)
