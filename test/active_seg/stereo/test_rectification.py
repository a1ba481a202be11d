from dataclasses import replace

import cv2
import numpy as np
import pytest

from active_seg import FixationSegmenter, StereoMatcher, StereoRig
from head_core import Camera, Head
from head_core.gaze import look_at
from head_core.geometry import rotation_about
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World

ARMAR = Head.load("armar3")
REST = dict.fromkeys(ARMAR.joints, 0.0)


@pytest.fixture(scope="module")
def world():
    with World(ARMAR, SceneSettings(seed=3)) as world:
        yield world


def film(world, joints, rig="foveal"):
    world.set(joints)
    left, depth = world.look(f"{rig}_left_optical")
    right, _ = world.look(f"{rig}_right_optical")
    return left, right, depth


def stereo_rig(world, rig="foveal", head=ARMAR, **options):
    camera = world.cameras[f"{rig}_left_optical"]
    return StereoRig(camera, camera, head, rig=rig, **options)


def depth_errors(rig, left, right, depth, joints):
    """Of each matched point, as a share of the true depth along its ray."""
    pair = rig.rectify(left, right, joints)
    cloud = pair.geometry.cloud(pair.metric(StereoMatcher().match(pair.left, pair.right)))
    points = cloud[np.isfinite(cloud[..., 2])]
    x, y = np.rint(rig.cameras[0].project(points)).astype(int).clip(0, (639, 479)).T
    assert len(points) > 0.5 * depth.size
    return points[:, 2] / depth[y, x] - 1


@pytest.mark.parametrize(
    ("rig", "point"),
    [("foveal", (0.95, 0.1, -0.35)), ("foveal", (0.55, -0.3, -0.35)), ("peripheral", (0.9, 0, -0.35))],
)
def test_depth_on_verged_eyes_is_within_one_percent(world, rig, point):
    joints = look_at(ARMAR, np.array(point), REST)
    errors = depth_errors(stereo_rig(world, rig), *film(world, joints, rig), joints)
    assert abs(np.median(errors)) < 0.002
    assert np.mean(np.abs(errors) < 0.01) > (0.9 if rig == "foveal" else 0.75)


def test_one_rig_follows_the_eyes(world):
    rig = stereo_rig(world)
    for point in ((0.6, 0, -0.35), (1.0, 0.2, -0.35)):
        joints = look_at(ARMAR, np.array(point), REST)
        assert abs(np.median(depth_errors(rig, *film(world, joints), joints))) < 0.002


def test_a_vertical_offset_is_removed(world):
    joints = look_at(ARMAR, np.array([0.8, 0, -0.3]), REST)
    camera = world.cameras["foveal_left_optical"]
    left, right, depth = film(world, joints)
    askew = cv2.warpPerspective(
        right, camera.matrix @ rotation_about((0.005, 0, 0.004)) @ np.linalg.inv(camera.matrix), camera.size
    )
    assert np.mean(np.abs(depth_errors(stereo_rig(world), left, askew, depth, joints)) < 0.01) > 0.9
    unaligned = stereo_rig(world, align_rows=False).rectify(left, askew, joints)
    assert np.isfinite(StereoMatcher().match(unaligned.left, unaligned.right)).mean() < 0.6


def test_calibration_takes_out_a_wrong_eye_zero(world):
    def seen(point):
        joints = look_at(ARMAR, np.array(point), REST)
        return *film(world, joints | {"eye_right": joints["eye_right"] + np.radians(0.3)}), joints

    rig, (left, right, depth, joints) = stereo_rig(world), seen((0.6, 0.3, -0.35))
    pair = rig.rectify(left, right, joints)
    correction = rig.calibrate(
        pair, pair.metric(StereoMatcher().match(pair.left, pair.right)), (320, 240), depth[240, 320]
    )
    rigs = {"foveal": ARMAR.rig("foveal").model_copy(update={"right_correction": tuple(correction)})}
    calibrated = Head.from_urdf(ARMAR.profile.model_copy(update={"rigs": rigs}), ARMAR.urdf)
    elsewhere = seen((0.95, -0.2, -0.35))
    assert abs(np.median(depth_errors(stereo_rig(world), *elsewhere))) > 0.04
    assert abs(np.median(depth_errors(stereo_rig(world, head=calibrated), *elsewhere))) < 0.003


def test_the_covariance_holds_the_vergence_error(world):
    joints = look_at(ARMAR, world.things()[0].pose[:3, 3], REST)
    distances = []
    left, right, _ = film(world, joints)
    for error in (0, ARMAR.rig("foveal").vergence_error):
        pair = stereo_rig(world).rectify(left, right, joints | {"eye_right": joints["eye_right"] + error})
        segmenter = FixationSegmenter(pair.geometry.camera, pair.geometry.baseline)
        segmenter.fixate((320, 240))
        found = segmenter.update(
            pair.left, pair.metric(StereoMatcher().match(pair.left, pair.right)), geometry=pair.geometry
        ).object
        distances.append(found.centroid[2])
    assert np.sqrt(found.covariance[2, 2] - found.covariance[0, 0]) == pytest.approx(
        abs(distances[1] - distances[0]), rel=0.25
    )


def through(lens, rays):
    """Each model's published formula, written out."""
    x = rays[..., 0] / rays[..., 2]
    y = rays[..., 1] / rays[..., 2]
    k = [*lens.distortion, 0, 0, 0, 0]
    r2 = x * x + y * y
    if lens.model == "equidistant":
        angle = np.arctan(np.sqrt(r2))
        scale = angle * (1 + k[0] * angle**2 + k[1] * angle**4) / np.sqrt(r2 + 1e-18)
    else:
        scale = (1 + k[0] * r2 + k[1] * r2**2) / (1 + k[5] * r2)
    return np.dstack([lens.fx * x * scale + lens.cx, lens.fy * y * scale + lens.cy])


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", (-0.2, 0.05, 0, 0, 0)),
        ("rational_polynomial", (0.1, 0.02, 0, 0, 0, 0.3, 0, 0)),
        ("equidistant", (0.05, -0.01, 0, 0)),
    ],
)
def test_a_calibrated_pair_sees_a_wall_where_it_is(texture, model, distortion):
    wall = texture(700, 700)
    lens = Camera(320, 240, 300, 303, 165, 117, distortion, model)
    turns = rotation_about((0.01, 0.03, -0.01)), rotation_about((-0.01, -0.04, 0.02))
    cameras = [
        replace(lens, rectification=turn.ravel(), position=x) for turn, x in zip(turns, (0, 0.1), strict=True)
    ]
    pixels = np.dstack(np.meshgrid(np.arange(320.0), np.arange(240.0)))
    assert np.abs(through(lens, lens.rays(pixels)) - pixels).max() < 0.05
    images = []
    for camera, turn in zip(cameras, turns, strict=True):
        rays = lens.rays(pixels) @ turn.T
        on_wall = 1.5 * rays[..., :2] / rays[..., 2:] + (camera.position, 0)
        images.append(cv2.remap(wall, np.float32(on_wall * 200 + 350), None, cv2.INTER_LINEAR))
    pair = StereoRig(*cameras).rectify(*images)
    cloud = pair.geometry.cloud(pair.metric(StereoMatcher().match(pair.left, pair.right)))
    assert np.mean(np.abs(cloud @ turns[0][2] - 1.5) < 0.03) > 0.8


def test_bad_pairs_are_named(texture):
    left, image = Camera(160, 120, 150, 150, 80, 60), texture(160, 120)
    with pytest.raises(ValueError, match="no baseline"):
        StereoRig(left, left)
    with pytest.raises(ValueError, match="differ in size"):
        StereoRig(left, left.resized(80, 60))
    with pytest.raises(ValueError, match="swapped"):
        StereoRig(replace(left, position=0.1), left).rectify(image, image)
    with pytest.raises(ValueError, match="'eye_left' is missing"):
        StereoRig(left, left, ARMAR).rectify(image, image, {})
    pair = StereoRig(left, replace(left, position=0.1)).rectify(np.roll(image, -9, axis=1), image)
    with pytest.raises(ValueError, match="swapped"):
        pair.metric(StereoMatcher().match(pair.left, pair.right))
