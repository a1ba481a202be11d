"""Every topic is right under the standard formulas, in the frame that it names, live and offline."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from bag_files import write
from head_bench import Bench
from requests_by_name import build, send

from head_core import Camera, Head
from head_core.gaze import look_at
from head_core.geometry import transform
from head_vision import files
from head_vision.bringup.suite import suite_nodes
from head_vision.runtime import convert, map_messages, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus
from head_vision.runtime.node_spec import NodeSpec
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World
from persistent_bg import BackgroundStore

SECOND = 10**9


def image_message(pixels, stamp=SECOND, frame="default_cam", encoding=None):
    header = convert.header(stamp, frame)
    if pixels.dtype != np.uint16:
        return convert.image(header, pixels)
    as_bytes = convert.image(header, pixels.reshape(len(pixels), -1).view(np.uint8))
    return replace(as_bytes, width=pixels.shape[1], encoding=encoding or "16UC1")


def run_node(spec, inputs, outputs):
    heard = {}
    with Bus() as bus:
        host = bus.add(spec)
        for topic in outputs:
            bus.listen(f"/{topic}", lambda message, topic=topic: heard.update({topic: message}))
        for topic, message in inputs:
            bus.publish(f"/{topic}", message)
        bus.settle()
    return heard, host


def test_verged_eyes_give_depth_and_an_image_in_the_left_optical_frame():
    head = Head.load("bisight")
    with World(head, SceneSettings(seed=6)) as world:
        joints = look_at(head, world.things()[0].pose[:3, 3], dict.fromkeys(head.joints, 0.0))
        joints["verge_left"] += 0.1
        joints["verge_right"] += 0.1
        world.set(joints)
        (left, true_depth), (right, _) = world.look("left_optical"), world.look("right_optical")
        camera = world.cameras["left_optical"]
    inputs = [("head/joint_states", convert.joint_state(SECOND, joints))]
    for side, image in (("left", left), ("right", right)):
        inputs += [(f"{side}/camera_info", convert.camera_info(msg.Header(), camera))]
        inputs += [(f"{side}/image_raw", image_message(image))]
    outputs = ("depth", "disparity", "points2", "rect/image", "rect/camera_info")
    heard, _ = run_node(NodeSpec("stereo_disparity", "/", {"head": "bisight"}), inputs, outputs)
    assert {message.header.frame_id for message in heard.values()} == {"left_optical"}

    fx, _, cx, _, _, fy, cy, *_ = heard["rect/camera_info"].p  # as depth_image_proc reads it
    depth, (rows, columns) = convert.to_array(heard["depth"]), np.indices(true_depth.shape)
    points = np.dstack([(columns - cx) / fx * depth, (rows - cy) / fy * depth, depth])
    near = np.isfinite(depth) & (true_depth < 1.2)
    assert near.mean() > 0.3
    assert np.median(np.linalg.norm(points - camera.all_rays() * true_depth[..., None], axis=2)[near]) < 0.003
    assert np.nanmax(np.abs(convert.to_points(heard["points2"]).reshape(points.shape) - points)[near]) < 1e-4
    message = heard["disparity"]
    disparity = convert.to_array(message.image)[near]
    assert message.f * message.t / disparity == pytest.approx(depth[near], rel=1e-4)
    assert message.min_disparity <= disparity.min() and disparity.max() <= message.max_disparity
    assert np.array_equal(convert.to_rgb(heard["rect/image"]), left)


def wall_at_one_metre(texture, name="image_raw", encode=lambda image: image, encoding=None, raw_lens=None):
    inputs = []
    for side, position in (("left", 0), ("right", 0.1)):
        info = convert.camera_info(msg.Header(), Camera(240, 160, 200, 200, 119.5, 79.5, position=position))
        image = encode(np.roll(texture(240, 160), -round(200 * position), axis=1))
        inputs += [(f"{side}/camera_info", replace(info, **(raw_lens(side) if raw_lens else {})))]
        inputs += [(f"{side}/{name}", image_message(image, encoding=encoding))]
    return inputs


def test_a_node_does_not_rectify_images_again(texture):
    turns = {"left": cv2.Rodrigues(np.array([0.02, 0.08, 0.03]))[0], "right": np.eye(3)}

    def raw_lens(side):
        turn = turns[side]
        return {"k": [230, 0, 110, 0, 230, 85, 0, 0, 1], "d": [-0.2, 0, 0, 0, 0], "r": turn.ravel()}

    remappings = {f"{side}/image_raw": f"{side}/image_rect" for side in ("left", "right")}
    inputs = wall_at_one_metre(texture, "image_rect", raw_lens=raw_lens)
    heard, _ = run_node(NodeSpec("stereo_disparity", "/", {}, remappings), inputs, ["points2", "rect/image"])
    points = convert.to_points(heard["points2"]) @ turns["left"].T  # in the rectified frame
    assert np.nanpercentile(points[:, 2], (5, 95)) == pytest.approx(1, abs=0.01)
    known = np.isfinite(points[:, 2])
    pixels = (200 * points[known, :2] / points[known, 2:] + (119.5, 79.5)).astype(np.float32)
    painted = cv2.remap(texture(240, 160), pixels[None, :9999], None, cv2.INTER_LINEAR)[0].astype(int)
    assert np.median(np.abs(convert.to_rgb(heard["rect/image"]).reshape(-1, 3)[known][:9999] - painted)) <= 1


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("encoding", ["mono16", "rgb16"])
def test_any_depth_of_bits_in_sixteen_gives_the_pixels_of_eight(texture, tmp_path, bits, encoding):
    image = texture(64, 48)
    deep = np.rint(image * ((2**bits - 1) / 255)).astype(np.uint16)
    deep = np.ascontiguousarray(deep[..., 0]) if encoding == "mono16" else deep
    assert np.array_equal(convert.to_rgb(image_message(deep, encoding=encoding)), image)
    files.write_image(tmp_path / "deep.png", deep)
    assert np.array_equal(files.read_image(tmp_path / "deep.png"), image)


def test_a_dark_frame_does_not_change_a_cameras_depth_of_bits(texture):
    def twelve_bits(gain):
        return lambda image: image[..., 0].astype(np.uint16) * gain

    bright, dark = (
        wall_at_one_metre(texture, encode=twelve_bits(gain), encoding="mono16") for gain in (16, 2)
    )
    dark = [(topic, replace(message, header=convert.header(2 * SECOND))) for topic, message in dark]
    heard, _ = run_node(NodeSpec("stereo_disparity"), bright + dark, ["rect/image"])
    assert np.array_equal(convert.to_rgb(heard["rect/image"]), texture(240, 160) // 8)


BARREL = Camera(320, 240, 260, 260, 159.5, 119.5, (-0.2, 0, 0, 0, 0))
CARD = np.array([0.3, 0.1, 0.8])  # its centre; it is 100 mm square


def card_through_a_barrel_lens():
    on_card = np.all(np.abs(BARREL.all_rays() * CARD[2] - CARD)[..., :2] < 0.05, axis=2)
    colour = np.where(on_card[..., None], np.uint8([200, 40, 40]), np.uint8([90, 90, 120]))
    return colour, np.where(on_card, CARD[2], 2.5).astype(np.float32), on_card


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_node_undistorts_a_depth_camera_and_takes_its_scale(unit):
    colour, depth, on_card = card_through_a_barrel_lens()
    inputs = [
        ("rect/camera_info", convert.camera_info(msg.Header(), BARREL)),
        ("fixation", build(msg.Fixation, {"point": convert.point(CARD)})),
        ("color/image_raw", image_message(colour)),
        ("depth", image_message(depth * unit)),
    ]
    spec = NodeSpec("fixation_segmentation", "/", {"source": "depth"}, {"rect/image": "color/image_raw"})
    outputs = ["segmentation/object", "segmentation/mask"]
    heard, host = run_node(spec, inputs, outputs)
    if unit == 1000:
        assert not heard and "the scene is 2.5e+03 m away" in host.health()[1]
        heard, _ = run_node(
            replace(spec, parameters={"source": "depth", "depth_scale": 0.001}), inputs, outputs
        )
    found, mask = heard["segmentation/object"], convert.to_array(heard["segmentation/mask"]) > 0
    assert convert.to_vector(found.centroid) == pytest.approx(CARD, abs=0.003)
    assert [found.box_size.x, found.box_size.y] == pytest.approx([0.1, 0.1], abs=0.008)
    assert np.sum(mask & on_card) / np.sum(mask | on_card) > 0.9


def test_replay_undistorts_a_depth_camera(run, tmp_path):
    colour, depth, _ = card_through_a_barrel_lens()
    records = [
        ("/color/camera_info", SECOND, convert.camera_info(msg.Header(), BARREL)),
        ("/color/image_raw", SECOND, image_message(colour)),
        ("/aligned_depth_to_color/image_raw", SECOND, image_message(depth)),
    ]
    at = np.rint(BARREL.project(CARD)).astype(int)
    assert run("replay", write(tmp_path / "bag", records), "--at", *at, "--out", tmp_path / "out") is None
    (row,) = csv.DictReader((tmp_path / "out/frames.csv").read_text().splitlines())
    assert [float(row[f"object_{axis}_m"]) for axis in "xyz"] == pytest.approx(CARD, abs=0.003)


TURN = cv2.Rodrigues(np.array([0.05, -0.08, 0.02]))[0]  # R, which moves the card by 8 cm


def rectified_card():
    """BARREL's calibration, and images of a card that is at CARD in the optical frame."""
    ideal = Camera(320, 240, 230, 230, 150, 125)
    info = replace(
        convert.camera_info(msg.Header(), BARREL),
        r=TURN.ravel(),
        p=convert.camera_info(msg.Header(), ideal).p,
    )
    x, y, z = centre = TURN @ CARD
    on_card = np.all(np.abs(ideal.all_rays() * z - (x, y, z))[..., :2] < 0.05, axis=2)
    colour = np.where(on_card[..., None], np.uint8([200, 40, 40]), np.uint8([90, 90, 120]))
    return info, colour, np.where(on_card, z, 2.5).astype(np.float32), ideal.project(centre)


def test_a_rectified_depth_camera_gives_metres_in_the_optical_frame():
    info, colour, depth, _ = rectified_card()
    inputs = [("rect/camera_info", info), ("fixation", build(msg.Fixation, {"point": convert.point(CARD)}))]
    with Bus() as bus:
        bus.add(NodeSpec("fixation_segmentation", "/", {"source": "depth"}))
        bus.listen(f"/{topics.FIXATED_VIEW}", (views := []).append)
        for stamp in range(SECOND, 7 * SECOND, SECOND):
            images = ("rect/image", image_message(colour, stamp)), ("depth", image_message(depth, stamp))
            for topic, message in (*(inputs if stamp == SECOND else ()), *images):
                bus.publish(f"/{topic}", message)
            bus.settle()
    assert convert.to_vector(views[0].object.centroid) == pytest.approx(CARD, abs=0.003)
    scene = map_messages.to_scene(views[0])
    cloud = scene.observation.geometry.cloud(scene.observation.disparity)
    assert np.nanmedian(cloud[scene.instances > 0], axis=0) == pytest.approx(CARD, abs=0.004)


def test_replay_takes_a_pixel_of_a_rectified_image(run, tmp_path):
    info, colour, depth, at = rectified_card()
    records = [
        ("/color/camera_info", SECOND, info),
        ("/color/image_rect", SECOND, image_message(colour)),
        ("/aligned_depth_to_color/image_raw", SECOND, image_message(depth)),
    ]
    bag = write(tmp_path / "bag", records)
    assert run("replay", bag, "--at", *at.astype(int), "--out", tmp_path / "out") is None
    (row,) = csv.DictReader((tmp_path / "out/frames.csv").read_text().splitlines())
    assert [float(row[f"object_{axis}_m"]) for axis in "xyz"] == pytest.approx(CARD, abs=0.003)


def test_segment_object_takes_a_pixel_of_a_rectified_image():
    info, _, depth, at = rectified_card()
    (spec,) = suite_nodes("rgbd", ["head_behavior"], cameras={"peripheral/left": "/color/image_rect"})
    bench = Bench("rgbd").home()
    bench.ask("move", name=["pan", "tilt"], position=[0.0, 0.0])
    bench.bus.add(spec)
    send(bench.bus, "segment_object", {"use_pixel": True, "pixel": at})
    for _ in range(100):
        bench.bus.publish("/color/camera_info", info)
        bench.bus.publish("/peripheral/depth", image_message(depth, bench.stamp))
        bench.tick()
    true = transform(bench.head.pose("camera_optical", {"pan": 0, "tilt": 0}), CARD)
    assert convert.to_vector(bench.fixations[-1].point) == pytest.approx(true, abs=0.003)


def test_a_frame_without_depth_is_an_empty_scene(run, texture, tmp_path):
    files.write_image(image := tmp_path / "colour.png", texture(160, 120))
    np.save(depth := tmp_path / "depth.npy", np.zeros((120, 160), np.float32))
    assert run("segment", image, "--depth", depth, "--focal", 130, "--all", "--out", tmp_path / "out") is None
    assert not files.read_image(tmp_path / "out/instances.png").any()


def test_teaching_takes_the_image_size_from_the_frames(run, tripod, tmp_path):
    (tmp_path / "frames").mkdir()
    files.write_image(tmp_path / "frames/0.png", tripod.look(0, 0))
    (lens := tmp_path / "lens.yaml").write_text(f"K: {tripod.camera.matrix.tolist()}\nD: [0, 0, 0, 0, 0]")
    assert (
        run("background", "teach", tmp_path / "room.db", tmp_path / "frames", "--calibration", lens) is None
    )
    with BackgroundStore.open(tmp_path / "room.db") as store:
        assert store.camera == tripod.camera and len(store.records()) == 1


def test_a_wrong_unit_is_named(run, texture, tmp_path):
    inputs = wall_at_one_metre(texture)
    inputs[2][1].p[3] = -0.1  # metres, where the focal length times metres belongs
    heard, host = run_node(NodeSpec("stereo_disparity"), inputs, ["depth"])
    assert not heard and "a baseline of 0.0005 m is not plausible" in host.health()[1]

    colour, depth, _ = card_through_a_barrel_lens()
    files.write_image(image := tmp_path / "colour.png", colour)
    np.save(tmp_path / "depth.npy", 1000 * depth)
    common = "--focal", 260, "--at", 255, 150, "--out", tmp_path / "out"
    assert "baseline of 60 m" in run("segment", image, image, "--baseline", 60, *common)
    assert "--depth-scale" in run("segment", image, "--depth", tmp_path / "depth.npy", *common)
    assert run("segment", image, "--depth", tmp_path / "depth.npy", "--depth-scale", 0.001, *common) is None
    assert json.loads((tmp_path / "out/object.json").read_text())["object"]["centroid"][2] == pytest.approx(
        0.8
    )


def sweep_records(tripod, pans, states):
    """Images at 10 Hz, each midway between two joint states that `states` splits into messages."""
    records = [("/camera/camera_info", SECOND, convert.camera_info(msg.Header(), tripod.camera))]
    for index, pan in enumerate(pans):
        stamp = SECOND + index * SECOND // 10
        for side in (-1, 1):
            for part, joints in enumerate(states(pan + 0.01 * side)):
                time = stamp + side * SECOND // 50 + part
                records.append(("/joint_states", time, convert.joint_state(time, joints)))
        records.append(("/camera/image_raw", stamp, image_message(tripod.look(pan, 0), stamp)))
    return sorted(records, key=lambda record: record[1])


@pytest.mark.parametrize(
    "states",
    [
        lambda pan: [{"pan": (pan + np.pi) % (2 * np.pi) - np.pi, "tilt": 0.0}],
        lambda pan: [{"wheel": 40 * pan}, {"pan": pan}, {"tilt": 0.0, "elbow": 1.0}],
    ],
    ids=["wrapping at pi", "in parts among other joints"],
)
def test_each_image_gets_the_joints_that_it_was_taken_at(run, tripod, tmp_path, states):
    pans = np.pi - 0.002 + np.arange(-2, 3) * 0.25
    bag = write(tmp_path / "bag", sweep_records(tripod, pans, states))
    assert run("background", "teach", tmp_path / "room.db", bag) is None
    with BackgroundStore.open(tmp_path / "room.db") as store:
        stored = np.array([record.joints["pan"] for record in store.records()])
    assert np.exp(1j * stored) == pytest.approx(np.exp(1j * pans), abs=1e-6)


def test_a_node_waits_for_each_joint_of_a_shared_topic(tripod, tmp_path):
    tripod.teach(tmp_path / "room.db", (0, 0.3), (0,)).close()
    records = sweep_records(tripod, [0.1, 0.2], lambda pan: [{"wheel": 1.0}, {"pan": pan}, {"tilt": 0.0}])
    with Bus() as bus:
        names = {
            "image_raw": "camera/image_raw",
            "camera_info": "camera/camera_info",
            "head/joint_states": "joint_states",
        }
        bus.add(NodeSpec("foreground_detection", "/", {"store": str(tmp_path / "room.db")}, names))
        bus.hosts["/foreground_detection"].stage.process = lambda frame: heard.append(frame.joints)
        heard = []
        for topic, _, message in records:
            bus.publish(topic, message)
            bus.settle()
    assert [(joints["pan"], joints["tilt"]) for joints in heard] == [
        pytest.approx((pan, 0), abs=1e-6) for pan in (0.1, 0.2)
    ]
