"""The profile that says which parts of a URDF make up a head."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from head_core.errors import InputError
from head_core.settings import Settings, setting


class Rig(Settings):
    left: str = Field(description="Optical frame of the left camera, or of the only one.")
    right: str = setting("", "Optical frame of the right camera.")
    depth: bool = setting(
        False, "The left camera is an RGB-D camera, with its depth registered to its colour."
    )
    time_offset: float = setting(0.0, "Seconds to add to an image's stamp to get its exposure.", -1, 1)
    right_correction: tuple[float, float, float] = setting(
        (0.0, 0.0, 0.0), "Rotation vector of the right camera in its URDF frame, from the eye calibration."
    )
    vergence_error: float = setting(
        0.0005, "Standard deviation of the vergence angle after calibration, backlash included.", 0, 0.1
    )
    width: int = setting(640, "Image width in the simulator.", 16, 4096)
    height: int = setting(480, "Image height in the simulator.", 16, 4096)
    field_of_view: float = setting(1.0, "Horizontal field of view in the simulator.", 0.05, 2.6)

    @property
    def has_depth(self) -> bool:
        return bool(self.right or self.depth)

    @model_validator(mode="after")
    def _check_depth(self) -> Self:
        if self.right and self.depth:
            raise InputError("a rig has either a right camera or depth")
        return self


class Controller(Settings):
    type: Literal["trajectory", "forward"] = setting(
        "trajectory", "A joint trajectory controller or a forward position controller."
    )
    topic: str = setting("head_controller/joint_trajectory", "The controller's command topic.")


class Frame(Settings):
    parent: str = Field(description="The link to which the frame is fixed.")
    xyz: tuple[float, float, float] = setting((0.0, 0.0, 0.0), "Its position in that link.")
    rpy: tuple[float, float, float] = setting((0.0, 0.0, 0.0), "Its roll, pitch and yaw in that link.")


class Profile(Settings):
    urdf: str = Field(
        description="The URDF or xacro of the head or the whole robot, relative to the profile."
    )
    xacro_args: dict[str, bool | int | float | str] = setting({}, "The xacro's arguments.")
    package_paths: tuple[str, ...] = setting(
        (), "Folders that `$(find)` searches first, relative to the profile."
    )
    frames: dict[str, Frame] = setting({}, "Frames to add to the URDF, such as a camera's that it lacks.")
    base: str = Field(description="The link that carries the head. Its z axis points up.")
    joints: tuple[str, ...] = Field(description="Every joint of the controller, in its order.", min_length=1)
    eyes: tuple[str, ...] = setting((), "Joints that lead a gaze shift. The others follow.")
    solved: tuple[str, ...] = Field(
        description="The pan and the tilt joint that vision solves.", min_length=2, max_length=2
    )
    absolute: tuple[str, ...] = setting(
        (), "Joints whose encoders are right at power-up. The others need homing."
    )
    speeds: dict[str, PositiveFloat] = setting(
        {}, "Top speeds by joint, in rad/s, where the URDF's is missing or too high."
    )
    rigs: dict[str, Rig] = Field(
        description="Camera rigs by name, widest first, narrowest last.", min_length=1
    )
    controller: Controller = setting(Controller(), "Where commands go.")
    limits_confirmed: bool = setting(False, "The URDF's limits were checked on the real head.")
    fixed_base: bool = setting(
        False, "The base never turns against the room. Only then can `home` set the pan joint and its limits."
    )
    base_height: float = setting(1.45, "Height of the base above the floor in the simulator.", 0.9, 2.2)

    @property
    def cameras(self) -> list[str]:
        """The optical frames of all rigs."""
        return [frame for rig in self.rigs.values() for frame in (rig.left, rig.right) if frame]

    @property
    def wide(self) -> str:
        """The rig that remembers the room and proposes objects."""
        return next(iter(self.rigs))

    @property
    def narrow(self) -> str:
        """The rig that fixates and segments."""
        return list(self.rigs)[-1]
