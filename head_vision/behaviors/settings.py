"""The settings of `head_behavior`."""

from typing import Literal

from head_core.settings import setting
from head_vision.runtime.stage import StageSettings
from head_vision.runtime.store_stage import StoreSettings


class BehaviorSettings(StageSettings):
    patience: float = setting(15.0, "Seconds to wait for a frame or a result.", 0.1, 600)
    depth_scale: float = setting(0.0, "As for `fixation_segmentation`, if the widest rig is RGB-D.", 0, 1000)
    images: Literal["raw", "rectified"] = setting(
        "raw", "Whether the widest rig's images are rectified already. The launch files set it."
    )
    store: str = setting(
        StoreSettings().store, "The store that `watch` reads: that of `foreground_detection`."
    )
    shortest_dwell: float = setting(
        0.3, "Seconds for which `watch` rests on a view with nothing new.", 0, 600
    )
    longest_dwell: float = setting(
        2.5, "Seconds for which it waits for what is new or moves to settle.", 0, 600
    )
