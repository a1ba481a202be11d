"""Replay on a folder of images and on a video."""

import csv
import json

import cv2
import numpy as np
import pytest

from head_vision import files
from head_vision.bags.reader import Bag

FRAMES, PAN = 6, 0.1


@pytest.fixture(scope="module")
def footage(tripod, tmp_path_factory):
    """A card that stands in a taught room. The files are named like stamps, as some recorders do."""
    folder = tmp_path_factory.mktemp("footage")
    tripod.teach(folder / "room.db", pans=(0, 0.3), tilts=(0,)).close()
    image, mask = tripod.look(PAN, 0), np.zeros((240, 320), bool)
    image[80:160, 100:150], mask[80:160, 100:150] = (255, 0, 255), True
    video = cv2.VideoWriter(str(folder / "film.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (320, 240))
    for name, picture in (("images", image), ("masks", mask)):
        (folder / name).mkdir()
        for index in range(FRAMES):
            files.write_image(folder / name / f"{1700000000 + index}.png", picture)
    for _ in range(FRAMES):
        video.write(image[..., ::-1].copy())
    video.release()
    return folder


@pytest.mark.parametrize(
    ("source", "options", "period"),
    [
        ("images", (), 1),
        ("images", ("--frame-rate", 4, "--joint", f"pan={PAN}"), 0.25),
        ("film.avi", (), 0.2),
    ],
)
def test_footage_goes_through_the_rooms_stages(run, footage, tmp_path, source, options, period):
    inputs = footage / source, "--store", footage / "room.db", "--masks", footage / "masks"
    assert run("replay", *inputs, *options, "--no-video", "--out", tmp_path) is None
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["frames"] == FRAMES and summary["foreground_f"] > 0.95
    assert "object_map: cannot run: a video or a folder has one camera and no depth" in summary["chosen"]
    rows = list(csv.DictReader((tmp_path / "frames.csv").read_text().splitlines()))
    assert [float(row["pan_deg"]) for row in rows] == pytest.approx([np.degrees(PAN)] * FRAMES, abs=0.1)
    with Bag(tmp_path / "results") as bag:
        *_, (_, _, last) = bag.messages(["/foreground/regions"])
    assert [(each.kind, each.age) for each in last.regions] == [("appeared", pytest.approx(5 * period))]
    assert (tmp_path / "report.html").is_file()


def test_it_says_why_nothing_can_run(run, footage, bisight_room, tmp_path, capsys):
    def refusal(source, *options):
        error = run("replay", source, *options, "--out", tmp_path / "out")
        return error + capsys.readouterr().out

    (tmp_path / "large").mkdir()
    files.write_image(tmp_path / "large/0.png", np.zeros((480, 640, 3), np.uint8))
    ours, theirs = ("--store", footage / "room.db"), ("--store", bisight_room.store.path)
    assert "there is no --store" in refusal(footage / "film.avi")
    assert "are 640×480, but the store was taught at 320×240" in refusal(tmp_path / "large", *ours)
    assert "'verge_left' is missing; give it with --joint" in refusal(tmp_path / "large", *theirs)
    assert "has no 'pen'" in refusal(footage / "images", *ours, "--joint", "pen=0")
    assert "not a bag, an image or a video" in refusal(footage / "room.db")
