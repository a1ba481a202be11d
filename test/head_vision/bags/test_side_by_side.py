"""A side-by-side camera that sees a card at 1 m before a wall at 3 m: in a bag, in files and as a node."""

import csv

import cv2
import numpy as np
import pytest
from bag_files import write
from stereo_head import stereo_head

from head_core import InputError
from head_vision import files
from head_vision.bringup.cameras import parse_cameras
from head_vision.bringup.suite import SPLITTER, suite_nodes
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus

STAMP = 10**18
CALIBRATION = """cam0=[300 0 159.5; 0 300 99.5; 0 0 1]
cam1=[300 0 159.5; 0 300 99.5; 0 0 1]
doffs=0
baseline=100
width=320
height=200
"""


@pytest.fixture(scope="module")
def both(texture):
    left, right = texture(320, 200).copy(), np.roll(texture(320, 200), -10, axis=1)
    left[70:130, 140:190] = right[70:130, 110:160] = texture(50, 60, 1) // np.uint8([1, 3, 3])
    return np.hstack([left, right])


@pytest.fixture
def calibration(tmp_path):
    (path := tmp_path / "calib.txt").write_text(CALIBRATION)
    return path


@pytest.fixture
def pair_head(tmp_path):
    return stereo_head(tmp_path / "head")


def jpeg(image, stamp=STAMP):
    return msg.CompressedImage(
        convert.header(stamp, "cam"), "jpeg", cv2.imencode(".jpg", image[..., ::-1])[1]
    )


def as_bag(path, image):
    return write(path, [("/image_raw/compressed", STAMP + n, jpeg(image, STAMP + n)) for n in (0, 10**8)])


def as_folder(path, image):
    path.mkdir()
    for index in range(2):
        files.write_image(path / f"{index}.png", image)
    return path


def as_video(path, image):
    path = path.with_suffix(".avi")
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 5, image.shape[1::-1])
    for _ in range(2):
        video.write(image[..., ::-1].copy())
    video.release()
    return path


@pytest.mark.parametrize("record", [as_bag, as_folder, as_video])
def test_replay_gives_the_true_distance_in_each_frame(run, both, calibration, tmp_path, record):
    source = record(tmp_path / "recording", both)
    options = "--side-by-side", "--calibration", calibration, "--at", 165, 100, "--no-video"
    assert run("replay", source, *options, "--out", tmp_path / "out") is None
    rows = csv.DictReader((tmp_path / "out/frames.csv").read_text().splitlines())
    assert [float(row["object_z_m"]) for row in rows] == pytest.approx([1, 1], abs=0.02)


def test_replay_says_what_does_not_fit(run, both, calibration, tmp_path):
    def refusal(source, *options):
        return run("replay", source, "--side-by-side", *options, "--out", tmp_path / "out")

    two = write(tmp_path / "two", [(topic, STAMP, jpeg(both)) for topic in ("/a", "/b")])
    assert "go together" in refusal(two)
    assert "choose one of /a, /b with --camera" in refusal(two, "--calibration", calibration)
    small = as_folder(tmp_path / "small", both[::2, ::2])
    assert "is 160×100, but the calibration is for 320×200" in refusal(small, "--calibration", calibration)


def test_the_suite_splits_a_compressed_topic_for_its_stereo(both, calibration, pair_head):
    cameras = parse_cameras(f"eyes/side_by_side=/usb/image_raw,eyes/calibration={calibration}")
    nodes, depths = (SPLITTER, "stereo_disparity"), []
    settings = {node: {"image_transport": "compressed"} for node in nodes}
    with Bus() as bus:
        for spec in suite_nodes(str(pair_head.folder), nodes, cameras=cameras, settings=settings):
            bus.add(spec)
        bus.listen("/eyes/depth", depths.append)
        bus.publish("/usb/image_raw/compressed", jpeg(both))
        bus.settle()
    [depth] = depths
    assert (convert.stamp_of(depth), depth.header.frame_id) == (STAMP, "camera_optical")
    assert convert.to_array(depth)[[100, 30], 165] == pytest.approx([1, 3], rel=0.03)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("eyes/side_by_side=/a", "needs eyes/calibration"),
        ("eyes/calibration=a.yaml", "only for eyes/side_by_side"),
        ("eyes/lfet=/a", "did you mean 'eyes/left'"),
        ("/a,/b", "say what /a and /b are"),
        ("auto", "only robot.launch.py"),
    ],
)
def test_cameras_that_make_no_sense_are_refused(pair_head, text, cause):
    with pytest.raises(InputError, match=cause):
        suite_nodes(str(pair_head.folder), cameras=parse_cameras(text))
