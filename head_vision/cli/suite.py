"""Commands that run the suite."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[Path, typer.Option(help="Folder for report.html and summary.json.")] = Path("out/demo"),
    seed: Annotated[int, typer.Option(min=0, help="Chooses the room.")] = 0,
    ros: Annotated[bool, typer.Option(help="Run real nodes, or the same stages in one process.")] = True,
    head: Annotated[str, typer.Option(help="A shipped head's name, or the path of a profile.")] = "",
) -> None:
    """Run the whole suite in the simulator, on two shipped heads or on --head."""
    from head_vision.demo.report import CARDS
    from head_vision.demo.run import run

    summary = run(out, seed, ros, head)
    print(f"{'transport':22}{summary['transport']}")
    for key in CARDS:
        if summary.get(key) is not None:
            print(f"{key:22}{summary[key]:.3f}")
    if right := [each["truth"] == each["reported"] for each in summary.get("changes", ())]:
        print(f"{'map_changes':22}{sum(right)} of {len(right)} objects right")
    for job, reason in summary["skipped"].items():
        print(f"{job:22}skipped: {reason}")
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
