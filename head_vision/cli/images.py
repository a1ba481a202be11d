"""Commands on image files."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from head_vision.cli import options
from head_vision.cli.options import Assignments, HeadName, Joints, Overwrite, SettingsFile

Calibration = Annotated[
    tuple[Path, Path] | None,
    typer.Option(
        metavar="FILE [FILE]", help="One calibration file of the pair, or the left and the right one."
    ),
]
SideBySide = Annotated[
    bool, typer.Option("--side-by-side", help="The one image holds the left view, then the right one.")
]
AT = typer.Option(metavar="X Y", help="A pixel of the left image as it is in its file.")
Pixels = Annotated[
    list[str] | None, typer.Option(metavar="X,Y", help="Corrects the mask at a pixel. It can be repeated.")
]
Rig = Annotated[str, typer.Option(help="The head's camera rig. Default: its widest.")]


class PairCommand(TyperCommand):
    """Lets --calibration take one file as well as two, which an option cannot declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        from head_vision.files import IMAGE_SUFFIXES

        words = [
            part
            for word in args
            for part in (word.split("=", 1) if word.startswith("--calibration=") else [word])
        ]
        if "--calibration" in words[:-1]:
            first = words.index("--calibration") + 1
            second = words[first + 1] if first + 1 < len(words) else "--"
            if second.startswith("--") or Path(second).suffix.lower() in IMAGE_SUFFIXES:
                words.insert(first, words[first])
        return super().parse_args(ctx, words)


def stereo(
    left: Path,
    right: Annotated[Path | None, typer.Argument(help="Left out with --side-by-side.")] = None,
    *,
    out: Annotated[
        Path,
        typer.Option(help="Disparity as .npy, .pfm or a picture; with a calibration also a cloud as .ply."),
    ],
    calibration: Calibration = None,
    side_by_side: SideBySide = False,
    head: HeadName = "",
    rig: Rig = "",
    joint: Joints = None,
    set_: Assignments = None,
    settings: SettingsFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Disparity from two image files.

    It is x_left - x_right for a rectified pair, and f*b/Z in the rectified left image with a calibration.
    """
    from head_core import InputError
    from head_vision import files
    from head_vision.cli import stills

    if (right is not None) == side_by_side:
        raise InputError("give either a right image or --side-by-side")
    files.claim(out, overwrite, left, right)
    pair = stills.Pair(left, right, calibration, head, rig, options.angles(joint))
    print(stills.stereo(pair, stills.Settings.parse(options.settings(settings, set_), "settings"), out))


def segment(
    left: Path,
    right: Annotated[Path | None, typer.Argument(help="Left out with --depth or --side-by-side.")] = None,
    *,
    at: Annotated[tuple[int, int] | None, AT] = None,
    all_: Annotated[bool, typer.Option("--all", help="Every object, with its shape and mesh.")] = False,
    out: Annotated[Path, typer.Option(help="Folder for the pictures, the mask, the PLY and the JSON.")],
    calibration: Calibration = None,
    side_by_side: SideBySide = False,
    depth: Annotated[
        Path | None, typer.Option(help="Registered depth: 16-bit millimetres, or floats in metres.")
    ] = None,
    depth_scale: Annotated[
        float, typer.Option(metavar="METRES", help="One unit of --depth, if it is neither of those.")
    ] = 0,
    camera: Annotated[
        Path | None, typer.Option(help="Calibration file of the colour camera, with --depth.")
    ] = None,
    focal: Annotated[
        float, typer.Option(help="Focal length in pixels, if there is no calibration file.")
    ] = 0,
    baseline: Annotated[
        float, typer.Option(help="Metres, for a rectified pair with no calibration files.")
    ] = 0,
    distance: Annotated[
        float | None,
        typer.Option(
            metavar="METRES", help="Of what is at --at, for a verged pair with a poor calibration or none."
        ),
    ] = None,
    up: Annotated[
        tuple[float, float, float] | None,
        typer.Option(
            metavar="X Y Z", help="Against gravity, in the camera's frame: right, down and forward."
        ),
    ] = None,
    include: Pixels = None,
    exclude: Pixels = None,
    ignore: Annotated[
        Path | None, typer.Option(help="A mask of the left image, not black where it shows the robot itself.")
    ] = None,
    mask_model: Annotated[
        str, typer.Option(help="A SAM 2 model: its name on the Hugging Face hub, or a folder.")
    ] = "",
    head: HeadName = "",
    rig: Rig = "",
    joint: Joints = None,
    set_: Assignments = None,
    settings: SettingsFile = None,
    overwrite: Overwrite = False,
) -> None:
    """One object, or all, from a stereo pair, or from colour and depth."""
    from head_core import InputError
    from head_vision import files
    from head_vision.cli import stills

    if (right is not None) + (depth is not None) + side_by_side != 1:
        raise InputError("give either a right image or --depth, or one image with --side-by-side")
    if at is None and (not all_ or distance is not None):
        raise InputError("--distance needs --at" if all_ else "give a pixel with --at, or --all")
    if all_ and (include or exclude or (at and distance is None)):
        raise InputError("--all takes no --include or --exclude, and --at only with --distance")
    if (calibration or camera) and (focal or baseline):
        raise InputError("give either a calibration file, or --focal and --baseline")
    if depth and distance is not None:
        raise InputError("--distance is for a pair; --depth has its own metres")
    set_ = [*(set_ or ()), *[f"segmenter.mask_model={mask_model}"] * bool(mask_model)]
    chosen = stills.Settings.parse(options.settings(settings, set_), "settings")
    hints = stills.Hints(options.pixels(include), options.pixels(exclude), ignore, up)
    files.claim(out, overwrite, left, right, depth, ignore, folder=True)
    if right or side_by_side:
        pair = stills.Pair(left, right, calibration, head, rig, options.angles(joint))
        view = stills.from_pair(
            pair, chosen, focal, baseline, (at, distance) if at and distance is not None else None
        )
    elif depth:
        view = stills.from_depth(left, depth, camera, focal, depth_scale)
    print(
        stills.segment(view, at, hints, chosen, out)
        if at and not all_
        else stills.segment_all(view, hints, chosen, out)
    )


def calibrate_eyes(
    left: Path,
    right: Path,
    at: Annotated[tuple[int, int], AT],
    distance: Annotated[float, typer.Option(help="Metres from the left camera to the target at that pixel.")],
    head: HeadName,
    calibration: Annotated[
        tuple[Path, Path], typer.Option(metavar="LEFT.yaml RIGHT.yaml", help="ROS calibration files.")
    ],
    rig: Rig = "",
    joint: Joints = None,
) -> None:
    """Find a rig's right_correction from a target at a measured distance."""
    from head_vision.cli import stills

    correction = stills.calibrate_eyes(
        stills.Pair(left, right, calibration, head, rig, options.angles(joint)), at, distance
    )
    print(f"right_correction: [{', '.join(f'{angle:.6f}' for angle in correction)}]")


def train_segmenter(
    out: Annotated[Path, typer.Option(help="The weights, as .npz, for the setting `weights`.")],
    sets: Annotated[
        list[Path] | None,
        typer.Argument(help="Folders of labelled frames, with color/, depth/, label/ and camera/."),
    ] = None,
    scenes: Annotated[int, typer.Option(min=10, max=20000, help="Simulated scenes to train on.")] = 1600,
    pictures: Annotated[
        list[Path] | None,
        typer.Option(help="A folder of photographs to paint on simulated things. It can be repeated."),
    ] = None,
    mask_model: Annotated[str, typer.Option(help="Also fit the scoring of this model's masks.")] = "",
    only_objectness: Annotated[
        bool,
        typer.Option(
            "--only-objectness", help="Fit only what tells objects from background in a whole scene."
        ),
    ] = False,
    held_out: Annotated[
        Path | None, typer.Option(help="Folder for SET.npz: the weights that have not seen that set.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit the models that merge regions and score the proposals for an object."""
    from importlib.util import find_spec

    from head_core import InputError
    from head_vision import files
    from head_vision.cli.segmenter_training import NONE, Recipe, train

    sets, pictures = [each.resolve() for each in sets or ()], pictures or []
    if not find_spec("catboost"):
        raise InputError("training needs CatBoost. Install it with: pip install 'head_vision[train]'")
    if len({each.name for each in sets}) < len(sets):
        raise InputError("the sets' folders need different names")
    files.claim(out, overwrite, *sets, *pictures)
    if held_out:
        files.claim(held_out, overwrite, *sets, *pictures, folder=True)
    weights = train(Recipe(scenes, sets, pictures, mask_model, only_objectness), print)
    weights.pop(NONE).save(out)
    if held_out:
        for name, each in weights.items():
            each.save(held_out / f"{name}.npz")
