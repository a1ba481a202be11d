"""Directions in which nothing is reported."""

import numpy as np

from head_core import InputError
from persistent_bg.memory.sphere import directions

ROWS = 720


def parse_zones(text: str) -> np.ndarray:
    """Rows of azimuth from and to, and elevation from and to, in degrees."""
    zones = []
    for zone in filter(str.strip, text.split(";")):
        try:
            right, left, low, high = map(float, zone.split())
        except ValueError:
            raise InputError(f"{zone.strip()!r} is not four numbers with spaces between them") from None
        if not (max(abs(right), abs(left)) <= 180 and -90 <= low < high <= 90):
            raise InputError(f"{zone.strip()!r}: azimuths lie within ±180°, and elevations rise within ±90°")
        zones.append((right, left, low, high))
    return np.reshape(zones, (-1, 4))


def zone_map(zones: np.ndarray) -> np.ndarray:
    """Laid out as in `sphere`. A zone runs leftwards from its first azimuth, also through the back."""
    x, y, _ = directions(ROWS)[ROWS // 2].T
    azimuth, elevation = np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(directions(ROWS)[:, :1, 2]))
    inside = np.zeros((ROWS, 2 * ROWS), bool)
    for right, left, low, high in zones:
        width = left - right + 360 * (left < right)
        inside |= ((azimuth - right) % 360 <= width) & (elevation >= low) & (elevation <= high)
    return inside
