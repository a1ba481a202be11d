"""The command `doctor`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from head_vision.cli.options import HeadName

if TYPE_CHECKING:
    from head_vision.doctor.findings import Finding


def doctor(
    head: HeadName = "",
    cameras: Annotated[
        str, typer.Option(metavar="auto|NAMESPACE|RIG/SIDE=TOPIC,...", help="As the launch files take it.")
    ] = "",
    namespace: Annotated[str, typer.Option(help="The suite's namespace.")] = "/",
    seconds: Annotated[float, typer.Option(min=0.5, max=60, help="How long to listen.")] = 3.0,
) -> None:
    """Check the install, the head, the calibration and the live topics. It moves nothing."""
    faults = 0
    for finding in _findings(head, cameras, namespace, seconds):
        print(finding, flush=True)
        faults += finding.level == "FAULT"
    if faults:
        raise typer.Exit(1)


def _findings(name: str, cameras: str, namespace: str, seconds: float) -> Iterator["Finding"]:
    from head_core import Head
    from head_vision.bringup.cameras import check_parts, named_parts, parse_cameras
    from head_vision.doctor import installation
    from head_vision.doctor.findings import Finding
    from head_vision.doctor.live import Examination
    from head_vision.nodes import processes

    yield from installation.check_packages(why_no_ros := processes.missing() or "")
    if not name:
        yield Finding("note", "head", "neither a head nor its topics were checked", "Give --head.")
        return
    head, given = Head.load(name), parse_cameras(cameras)
    check_parts(head, named_parts(head, given))
    yield from installation.check_head(head)
    if why_no_ros:
        return
    from head_vision.nodes import listener

    with listener.listener() as node:
        examination = Examination(
            head, namespace, given, listener.published(node), listener.camera_streams(node)
        )
        heard = listener.listen(node, examination.wanted(), seconds, examination.is_relevant)
    yield from examination.findings(heard)
