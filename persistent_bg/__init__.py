"""A remembered room: where the head points, what is new, and where things happen."""

from persistent_bg.activity.map import ActivityMap
from persistent_bg.daylight import LightMeter
from persistent_bg.foreground.detector import ForegroundDetector
from persistent_bg.localization.localizer import Localizer
from persistent_bg.maintenance.maintainer import BackgroundMaintainer
from persistent_bg.memory.store import BackgroundStore

__all__ = [
    "ActivityMap",
    "BackgroundMaintainer",
    "BackgroundStore",
    "ForegroundDetector",
    "LightMeter",
    "Localizer",
]
