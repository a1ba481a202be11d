"""A remembered room: where the head points, what is new, and where things happen."""

from persistent_bg.activity import ActivityMap
from persistent_bg.foreground import ForegroundDetector
from persistent_bg.localizer import Localizer
from persistent_bg.store import BackgroundStore

__all__ = ["ActivityMap", "BackgroundStore", "ForegroundDetector", "Localizer"]
