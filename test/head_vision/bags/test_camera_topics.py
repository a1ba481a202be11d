"""Bags and live topics laid out as the cameras' drivers publish, of a card at 1 m before a wall at 3 m."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from bag_files import write
from stereo_head import stereo_head

from head_core import Camera, Head, InputError
from head_vision.bags.contents import Choices, inspect
from head_vision.bags.reader import Bag
from head_vision.bringup.camera_search import find_cameras
from head_vision.bringup.cameras import parse_cameras
from head_vision.bringup.suite import STEREO, suite_nodes
from head_vision.runtime import camera_topics, convert
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus

STAMP, BASELINE = 10**18, 0.1
CAMERA = Camera(320, 200, 300, 300, 159.5, 99.5)


@pytest.fixture(scope="module")
def camera(texture):
    def records(topic, info_topic, frame, position=0.0, kind="rgb8", **info):
        if kind == "depth":
            pixels = np.full((200, 320), 3000, np.uint16)
            pixels[70:130, 140:190] = 1000
        else:
            pixels = np.roll(texture(320, 200), -round(100 * position), axis=1)
            pixels[70:130, 140 - round(300 * position) :][:, :50] = texture(50, 60, 1) // np.uint8([1, 3, 3])
            pixels = pixels[..., 1].astype(np.uint16) * 16 if kind == "16UC1" else pixels
        header = convert.header(STAMP, frame)
        calibration = convert.camera_info(header, replace(CAMERA, position=info.pop("stated", position)))
        return [
            (info_topic, STAMP, replace(calibration, **info)),
            (topic, STAMP, convert.image(header, pixels)),
        ]

    return records


def beside(camera, topic, *rest, **info):
    return camera(topic, topic.rpartition("/")[0] + "/camera_info", *rest, **info)


def zed(camera, forms=("raw", "rect")):
    turned = {"r": np.array([1, -0.01, 0, 0.01, 1, 0, 0, 0, 1])}
    return [
        record
        for form in forms
        for colour in ("color", "gray")
        for side, frame, position in (("left", "left", 0), ("rgb", "left", 0), ("right", "right", BASELINE))
        for record in beside(
            camera,
            f"/zed/{side}/{colour}/{form}/image",
            f"zed_{frame}_camera_frame_optical",
            position,
            **(turned if (side, form) == ("right", "raw") else {}),
        )
    ] + beside(camera, "/zed/depth/depth_registered", "zed_left_camera_frame_optical", 0, "depth")


OAK = {"distortion_model": "rational_polynomial", "d": np.zeros(8)}
LAYOUTS = {
    "one namespace": lambda c: (
        c("/left_image", "/left_info", "") + c("/right_image", "/right_info", "", BASELINE)
    ),
    "infos by frame": lambda c: c("/a", "/y", "one") + c("/b", "/x", "two", BASELINE),
    "usb_cam": lambda c: (
        beside(c, "/camera2/image_raw", "camera") + beside(c, "/camera1/image_raw", "camera", BASELINE)
    ),
    "cam1 is left": lambda c: beside(c, "/cam1/image_raw", "") + beside(c, "/cam0/image_raw", "", BASELINE),
    "16 bits": lambda c: (
        beside(c, "/a/image", "a", 0, "16UC1") + beside(c, "/b/image", "b", BASELINE, "16UC1")
    ),
    "infrared": lambda c: (
        beside(c, "/camera/camera/infra1/image_rect_raw", "infra1")
        + beside(
            c,
            "/camera/camera/infra2/image_rect_raw",
            "infra2",
            BASELINE,
            header=convert.header(STAMP, "infra1"),
        )
    ),
    "aligned depth": lambda c: (
        beside(c, "/camera/camera/color/image_raw", "color")
        + beside(c, "/camera/camera/infra1/image_rect_raw", "infra1")
        + beside(c, "/camera/camera/depth/image_rect_raw", "depth", 0, "depth")
        + beside(c, "/camera/camera/aligned_depth_to_color/image_raw", "color", 0, "depth")
    ),
    "zed": zed,
    "oak pair": lambda c: (
        beside(c, "/oak/left/image_rect", "oak_left", 0, stated=BASELINE, **OAK)
        + beside(c, "/oak/right/image_rect", "oak_right", BASELINE, stated=0, **OAK)
    ),
    "oak depth": lambda c: (
        beside(c, "/oak/rgb/image_raw", "oak_rgb", **OAK)
        + beside(c, "/oak/stereo/image_raw", "oak_rgb", 0, "depth", **OAK)
    ),
}


def distance(run, folder, records, *options):
    bag = write(folder / "bag", records)
    assert run("replay", bag, "--at", 165, 100, "--no-video", "--out", folder / "out", *options) is None
    return float(next(csv.DictReader((folder / "out/frames.csv").read_text().splitlines()))["object_z_m"])


def contents(folder, records):
    with Bag(write(folder / "inspected", records)) as bag:
        return inspect(bag, Choices())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_drivers_layout_gives_the_true_distance(run, camera, tmp_path, layout):
    assert distance(run, tmp_path, LAYOUTS[layout](camera)) == pytest.approx(1, abs=0.02)


def test_a_zed_is_one_camera_whose_raw_pair_is_not_trusted(camera, tmp_path):
    found = contents(tmp_path, zed(camera))
    assert found.camera.image == found.left.image == "/zed/left/color/rect/image"
    (tmp_path / "raw").mkdir()
    assert "no rectification" in contents(tmp_path / "raw", zed(camera, ["raw"])).lacks["pair"]


def test_what_nothing_shows_is_left_to_the_user(run, camera, tmp_path):
    lens = {"d": np.array([-0.4, 0, 0, 0, 0])}
    records = camera("/a", "/x", "camera", **lens) + camera("/b", "/y", "camera", BASELINE, **lens)
    assert "choose one of /a, /b" in contents(tmp_path, records).lacks["pair"]
    chosen = (
        "--left",
        "/a",
        "--right",
        "/b",
        "--left-info",
        "/x",
        "--right-info",
        "/y",
        "--images",
        "rectified",
    )
    assert distance(run, tmp_path, records, *chosen) == pytest.approx(1, abs=0.02)


def test_swapped_calibrations_are_not_taken_for_an_oak(run, camera, tmp_path):
    records = beside(camera, "/left/image_raw", "left", 0, stated=BASELINE, d=np.array([0.01, 0, 0, 0, 0]))
    records += beside(camera, "/right/image_raw", "right", BASELINE, stated=0)
    assert "swapped" in run("replay", write(tmp_path / "bag", records), "--out", tmp_path / "out")


def test_the_depth_of_realsenses_recorder_is_registered_scaled_and_awaited(run, camera, tmp_path):
    colour, depth = "/device_0/sensor_1/Color_0", "/device_0/sensor_0/Depth_0"
    # The depth camera has half the focal length, stands 0.2 m to the right, and counts half millimetres.
    units = np.full((200, 320), 6000, np.uint16)
    units[85:115, 120:145] = 2000
    header = convert.header(STAMP + 102 * 10**6, "0")
    records = [
        (f"{colour}/tf/0", 1, msg.Transform(msg.Vector3(0.2, 0, 0), msg.Quaternion(0, 0, 0, 1))),
        (f"{depth}/tf/0", 1, msg.Transform(msg.Vector3(), msg.Quaternion(0, 0, 0, 1))),
        ("/device_0/sensor_0/option/Depth Units/value", 1, msg.Float32(0.0005)),
        (f"{depth}/info/camera_info", 1, convert.camera_info(header, CAMERA.zoomed(0.5))),
        *camera(f"{colour}/image/data", f"{colour}/info/camera_info", "0", p=np.zeros(12)),
        (f"{depth}/image/data", STAMP + 1, replace(convert.image(header, units), encoding="mono16")),
    ]
    assert distance(run, tmp_path, records) == pytest.approx(1, abs=0.02)
    registered = convert.to_array(contents(tmp_path, records).registration.apply(records[-1][2]))
    rows, columns = np.nonzero(registered < 2)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == pytest.approx((70, 129, 140, 189), abs=1)


def search(head, records, cameras="auto", namespace="/"):
    images, infos = (
        {topic: message for topic, _, message in records if isinstance(message, kind)}
        for kind in (msg.Image, msg.CameraInfo)
    )
    streams = camera_topics.describe(images, infos, {}).values()
    return find_cameras(head, namespace, parse_cameras(cameras), streams)


def live_distance(head, records, cameras, **settings):
    """Or what the nodes' diagnostics say."""
    found, specs = [], suite_nodes(str(head.folder), STEREO[:2], cameras=cameras, settings=settings)
    with Bus() as bus:
        hosts = [bus.add(spec) for spec in specs]
        bus.listen(f"/{head.profile.wide}/segmentation/object", found.append)
        bus.publish("/fixation", msg.Fixation(convert.header(0), 1, False, msg.Point(0.02, 0, 1)))
        for topic, _, message in records:
            bus.publish(topic, message)
        bus.settle()
    return found[0].centroid.z if found else " ".join(host.health()[1] for host in hosts)


@pytest.fixture
def pair_head(tmp_path):
    return stereo_head(tmp_path / "head")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_search_of_the_live_topics_gives_the_true_distance(camera, pair_head, layout):
    head, records = Head.load("rgbd") if "depth" in layout else pair_head, LAYOUTS[layout](camera)
    assert live_distance(head, records, search(head, records)) == pytest.approx(1, abs=0.02)


def realsense(camera, name, frame=""):
    frame = frame or f"{name}_color"
    return beside(camera, f"/{name}/color/image_raw", frame) + beside(
        camera, f"/{name}/aligned_depth_to_color/image_raw", frame, 0, "depth"
    )


def test_a_search_never_guesses_between_cameras(camera):
    head, two = Head.load("rgbd"), realsense(camera, "a") + realsense(camera, "ab")
    with pytest.raises(InputError, match="several fit peripheral/left: /a/color/image_raw, /ab/color"):
        search(head, two)
    chosen = {
        "peripheral/left": "/a/color/image_raw",
        "peripheral/depth": "/a/aligned_depth_to_color/image_raw",
    }
    for cameras in ("/a", "peripheral=a", "auto,peripheral/left=/a/color/image_raw"):
        assert search(head, two, cameras) == chosen
    assert search(head, two, namespace="/a") == chosen
    assert search(head, realsense(camera, "a", "camera_optical") + realsense(camera, "b")) == chosen
    with pytest.raises(InputError, match="robot's frame yoke"):
        search(head, realsense(camera, "a", "yoke"))
    with pytest.raises(InputError, match="no image came under /b"):
        search(head, two, "/b")
    with pytest.raises(InputError, match="fits both peripheral/left and foveal/left"):
        search(Head.load("armar3"), LAYOUTS["usb_cam"](camera))


def test_the_nodes_and_the_search_refuse_a_zeds_raw_pair(camera, pair_head):
    records = zed(camera, ["raw"])
    with pytest.raises(InputError, match="no rectification"):
        search(pair_head, records)
    named = {f"eyes/{side}": f"/zed/{side}/color/raw/image" for side in ("left", "right")}
    assert "no rectification" in live_distance(pair_head, records, named)


def test_the_nodes_and_the_search_refuse_depth_from_another_viewpoint(camera):
    head, named = (
        Head.load("rgbd"),
        {"peripheral/left": "/color/image_raw", "peripheral/depth": "/depth/image"},
    )
    records = beside(camera, "/color/image_raw", "color") + beside(
        camera, "/depth/image", "depth", 0, "depth"
    )
    with pytest.raises(InputError, match=r"align_depth\.enable"):
        search(head, records)
    assert "align_depth.enable" in live_distance(head, records, named)
    trusting = {"fixation_segmentation": {"assume_registered": True}}
    assert live_distance(head, records, named, **trusting) == pytest.approx(1, abs=0.02)
