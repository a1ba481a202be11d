"""What a simulated scene holds. This module needs no MuJoCo."""

from typing import Literal

from head_core.settings import Settings, setting

FIGURE = 100  # the label of the walking figure in the truth images


class SceneSettings(Settings):
    seed: int = setting(0, "Chooses the room, the objects, the figure and the noise.", 0, 2**31 - 1)
    objects: int = setting(3, "Objects on the table.", 0, 12)
    base_height: float = setting(0.0, "Of the head's base above the floor. 0: the profile's.", -2, 3)
    table_height: float = setting(-0.35, "Of the table's top above the head's base.", -2, 2)
    gap: float = setting(0.07, "Metres between the objects. 0: they touch.", 0, 0.15)
    print_contrast: float = setting(1.0, "Strength of the objects' print. 0: plain.", 0, 1)
    scans: str = setting("", "Folder with meshes/NAME.msh and textures/NAME.png, to use as the objects.")
    grain: float = setting(1.0, "Strength of the walls' and the floor's texture. 0: plain.", 0, 3)
    figure: bool = setting(False, "A figure walks through the room.")
    figure_size: float = setting(1.0, "Scale of the figure about its chest; a small one floats.", 0.1, 1)
    light_change: float = setting(0.0, "How far exposure, colour, a lamp and the sun vary over time.", 0, 1)
    noise: float = setting(2.0, "Sensor noise in grey levels, at mid grey.", 0, 30)
    camera_faults: float = setting(
        0.0, "Blur, exposure, vignetting and distortion that differ between the cameras. 1: cheap ones.", 0, 3
    )
    depth_sensor: Literal[
        "structured light", "active stereo", "coded light", "time of flight", "learned stereo"
    ] = setting("active stereo", "The kind of faults that an RGB-D camera's depth has.")


class MechanicsSettings(Settings):
    lag: float = setting(0.04, "Time constant of the joints, in seconds.", 0.001, 2)
    backlash: float = setting(0.0003, "Play between each eye's encoder and its camera, in radians.", 0, 0.05)
    eye_zero_error: float = setting(0.0, "Error of the last eye's encoder zero, in radians.", -0.1, 0.1)
    encoder_step: float = setting(0.00005, "Resolution of the encoders, in radians.", 1e-9, 0.01)
    unknown_start: bool = setting(
        True, "Joints without absolute encoders power up at a random angle, which their encoders call 0."
    )
