"""The command that fits the model which judges whole foreground regions."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from head_vision.cli.options import Overwrite

if TYPE_CHECKING:
    from persistent_bg.foreground.training import Example

MOST_FRAMES = 50  # of each recording
HOUSEHOLDS, HOUSEHOLD_STEP = range(1000, 1006), 600.0  # seeds; seconds between two frames of their one day


def train_regions(
    out: Annotated[Path, typer.Option(help="The weights, as JSON, for the setting `region_weights`.")],
    recordings: Annotated[
        list[Path] | None, typer.Argument(help="Folders, as docs/offline.md has them.")
    ] = None,
    held_out: Annotated[
        Path | None, typer.Option(help="Folder for weights that have each not seen one.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit the model that tells things from clouds, leaves and slivers, on the simulator and on recordings."""
    from head_vision import files
    from head_vision.sim.taught_rooms import training_rooms
    from persistent_bg import ForegroundDetector
    from persistent_bg.foreground import region_training, training, verification
    from persistent_bg.foreground.settings import ForegroundSettings

    files.claim(out, overwrite, *recordings or ())
    if held_out:
        files.claim(held_out, overwrite, *recordings or (), folder=True)
    field = ForegroundSettings().load_weights()
    real = {folder: region_training.labelled_regions(_examples(folder), field) for folder in recordings or ()}
    rooms = (training.examples(ForegroundDetector(room), lessons) for room, lessons in training_rooms(True))
    simulated = [
        region_training.labelled_regions(each, field)
        for each in (chain.from_iterable(rooms), _daily_examples())
    ]
    verification.save_weights(region_training.fit([*simulated, *real.values()]), out)
    for folder in real if held_out else ():
        weights = region_training.fit(
            [*simulated, *(rows for other, rows in real.items() if other != folder)]
        )
        verification.save_weights(weights, Path(held_out or "", f"{folder.name}.json"))
    print(
        f"fitted to {sum(map(len, simulated))} simulated regions and {sum(map(len, real.values()))} real ones"
    )


def _daily_examples() -> Iterator["Example"]:
    """Sunlight, lamps and a plant, in stores that maintain themselves."""
    import numpy as np

    from head_vision.sim import daily_life
    from head_vision.sim.household import Household
    from persistent_bg import BackgroundMaintainer, ForegroundDetector
    from persistent_bg.foreground import training

    head = daily_life.small_bisight()
    for seed in HOUSEHOLDS:
        with (
            TemporaryDirectory() as scratch,
            Household(head, seed) as household,
            daily_life.teach(household, head, Path(scratch, "room.db")) as store,
        ):
            detector, maintainer = ForegroundDetector(store), BackgroundMaintainer(store)
            for time, joints, sight in daily_life.day_of(household, head, 0, HOUSEHOLD_STEP):
                labels = np.where(sight.restless, training.NOT_GIVEN, sight.person)
                yield from training.examples(detector, [(sight.image, joints, labels)])
                maintainer.observe(sight.image, detector.detect(sight.image, joints), time)


def _examples(folder: Path) -> list["Example"]:
    from head_core import InputError
    from head_vision import files
    from persistent_bg import BackgroundStore, ForegroundDetector
    from persistent_bg.foreground import training
    from persistent_bg.teaching.recording import teach

    images, masks = (
        {int(path.stem): path for path in files.image_files(folder / part)} for part in ("input", "truth")
    )
    try:
        if (folder / "empty.png").exists():
            taught, scored = [folder / "empty.png"], list(masks)
        else:
            numbers = json.loads((folder / "clip.json").read_bytes())
            taught, scored = [images[number] for number in numbers["teach"]], numbers["score"]
        pairs = [
            (images[number], masks[number]) for number in scored[:: -1 - len(scored) // MOST_FRAMES][::-1]
        ]
    except (KeyError, ValueError) as error:
        raise InputError(f"{folder}: clip.json, input/ and truth/ do not fit together: {error!r}") from None
    with TemporaryDirectory() as scratch:
        teach(Path(scratch, "room.db"), ((files.read_image(path), None) for path in taught))
        with BackgroundStore.open(Path(scratch, "room.db")) as store:
            frames = ((files.read_image(image), None, files.read_labels(mask)) for image, mask in pairs)
            return training.examples(ForegroundDetector(store), frames)
