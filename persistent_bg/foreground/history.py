"""Follows regions from image to image."""

from head_core import Camera
from persistent_bg.foreground.features import FieldFeatures
from persistent_bg.memory.results import Foreground


class RegionHistory:
    def __init__(self, camera: Camera) -> None:
        self.camera = camera

    def follow(self, found: Foreground, features: FieldFeatures, time: float | None) -> Foreground:
        return found
