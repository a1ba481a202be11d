"""Commands that run the suite."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[Path, typer.Option(help="Folder for report.html and summary.json.")] = Path("out/demo"),
    seed: Annotated[int, typer.Option(min=0, help="Chooses the room.")] = 0,
    ros: Annotated[bool, typer.Option(help="Run real nodes, or the same stages in one process.")] = True,
) -> None:
    """Run the whole suite on two simulated heads."""
    from head_vision.demo.run import run

    summary = run(out, seed, ros)
    for key in ("transport", "segmentation_iou", "homing_error_deg", "foreground_f", "activity_correlation"):
        print(f"{key:22}{summary[key]:{'' if key == 'transport' else '.3f'}}")
    right = [each["truth"] == each["reported"] for each in summary["changes"]]
    print(f"{'map_changes':22}{sum(right)} of {len(right)} objects right")
    print(f"Open {out / 'report.html'}")


def node(
    context: typer.Context, name: Annotated[str, typer.Argument(help="For example stereo_disparity.")]
) -> None:
    """Run one node. It takes --ros-args."""
    from head_vision.nodes import main, processes

    if reason := processes.missing():
        raise OSError(
            f"{reason}: source a ROS 2 workspace that holds head_vision_msgs, or see `make install`"
        )
    main.run(name, context.args)
