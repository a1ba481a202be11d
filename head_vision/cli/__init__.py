"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
import os
import signal
import sys
from pathlib import Path

import typer

from head_vision.cli import background, doctor, heads, images, recordings, region_training, suite

app = typer.Typer(
    help="Active 3D segmentation and a persistent room memory for a stereo robot head.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(suite.demo)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(suite.node)
for command in (
    doctor.doctor,
    recordings.simulate,
    recordings.replay,
    images.stereo,
    images.segment,
    images.calibrate_eyes,
    background.train,
    region_training.train_regions,
    images.train_segmenter,
):
    takes_a_pair = command in (images.stereo, images.segment, images.calibrate_eyes, recordings.replay)
    app.command(cls=images.PairCommand if takes_a_pair else None)(command)
app.add_typer(background.app, name="background")
app.add_typer(heads.app, name="head")


def main(*arguments: str) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads only spin on our small matrices
    # Searching the libraries' own objects for cycles took a fifth of a short command's time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    # A plain kill then unwinds as Ctrl-C does, which stops workers and removes unfinished files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app([*arguments, *sys.argv[1:]], prog_name="head-vision")
    except Exception as error:
        from head_core.errors import explain

        if cause := explain(error):
            sys.exit(f"error: {cause}")
        raise


def run_node() -> None:
    """What `ros2 run head_vision NAME` starts: the script is named after its node."""
    main("node", Path(sys.argv[0]).name)
