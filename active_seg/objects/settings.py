"""The object map's settings."""

from head_core.settings import Settings, setting


class MapSettings(Settings):
    pose_error: float = setting(
        0.007, "Metres by which the errors of the camera's poses may shift an object.", 0.0005, 0.1
    )
    farthest: float = setting(2.0, "Metres from the camera beyond which an object is not mapped.", 0.1, 100)
    gripper_opening: float = setting(0.085, "Metres between the fingers of the open gripper.", 0.001, 2)
