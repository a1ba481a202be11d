import struct
from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from requests_by_name import build
from scipy.spatial.transform import Rotation

from active_seg.stereo.geometry import StereoGeometry
from active_seg.stereo.left_frame import LeftFrame
from head_core import Camera
from head_core.geometry import rigid
from head_vision.runtime import convert, results
from head_vision.runtime import messages as msg
from head_vision.runtime.joint_history import JointHistory
from head_vision.runtime.messages import SECOND
from head_vision.runtime.synchronizer import Synchronizer

COLOUR = (200, 120, 40)
RGB = np.full((16, 24, 3), COLOUR, np.uint8)


def mosaic(pattern):
    return np.tile(
        np.array([COLOUR["rgb".index(letter)] for letter in pattern], np.uint8).reshape(2, 2), (8, 12)
    )


Y, U, V = 132, 81, 169  # COLOUR by ITU-R BT.601, in studio range
LAYOUTS = {
    "rgb8": RGB,
    "bgr8": RGB[..., ::-1],
    "bgra8": np.dstack([RGB[..., ::-1], RGB[..., 0]]),
    "rgb16": RGB.astype(np.uint16) * 257,
    "uyvy": np.tile(np.uint8([U, Y, V, Y]), (16, 12)),
    "yuv422_yuy2": np.tile(np.uint8([Y, U, Y, V]), (16, 12)),
    "nv21": np.vstack([np.full((16, 24), Y, np.uint8), np.tile(np.uint8([V, U]), (8, 12))]),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer_grbg16": mosaic("grbg").astype(np.uint16) * 256,
}


def image(encoding, pixels, padding=0, big=False):
    rows = np.ascontiguousarray(pixels.byteswap() if big else pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    return build(
        msg.Image,
        {
            "width": 24,
            "height": 16,
            "encoding": encoding,
            "step": rows.shape[1],
            "is_bigendian": big,
            "data": rows.ravel(),
        },
    )


@pytest.mark.parametrize("encoding", LAYOUTS)
@given(padding=st.integers(0, 7), big=st.booleans())
def test_every_encoding_gives_the_colour(encoding, padding, big):
    assert (
        np.abs(convert.to_rgb(image(encoding, LAYOUTS[encoding], padding, big)).astype(int) - COLOUR).max()
        <= 3
    )


@pytest.mark.parametrize(
    ("layout", "stored"),
    [
        ("rgb8; jpeg compressed bgr8", RGB[..., ::-1]),
        ("png", RGB[..., ::-1]),
        ("bayer_rggb8; png compressed ", mosaic("rggb")),
        ("bayer_rggb8; jpeg compressed bayer_rggb8", mosaic("rggb")),
        ("bayer_grbg16; png compressed ", LAYOUTS["bayer_grbg16"]),
    ],
)
def test_compressed_images(layout, stored):
    message = build(
        msg.CompressedImage,
        {"format": layout, "data": cv2.imencode(".jpg" if "jpeg" in layout else ".png", stored)[1]},
    )
    assert np.abs(convert.to_rgb(message).astype(int) - COLOUR).max() <= 3


@pytest.mark.parametrize("original", ["bayer_rggb8", "bayer_gbrg16"])
def test_a_mosaic_that_was_made_grey_is_not_demosaiced_again(original):
    stripes = np.tile(np.uint8([60, 180]), (16, 12))
    data = cv2.imencode(".jpg", stripes, [cv2.IMWRITE_JPEG_QUALITY, 100])[1]
    message = build(msg.CompressedImage, {"format": f"{original}; jpeg compressed mono8", "data": data})
    assert np.abs(convert.to_rgb(message).astype(int) - stripes[..., None]).max() <= 3


def test_depth_in_all_its_forms():
    millimetres = np.full((16, 24), 1250, np.uint16)
    millimetres[0, 0] = 0
    inverse = np.where(millimetres, 10100 / 1.25 - 1009, 0).astype(np.uint16)

    def packed(layout, pixels):
        return build(
            msg.CompressedImage,
            {
                "format": layout,
                "data": np.frombuffer(
                    struct.pack("<iff", 0, 10100, -1009) + cv2.imencode(".png", pixels)[1].tobytes(), np.uint8
                ),
            },
        )

    floats = np.where(millimetres, 1.25, np.inf).astype(np.float32)
    for message in (
        image("16UC1", millimetres, 3, True),
        image("32FC1", floats),
        packed("16UC1; compressedDepth png", millimetres),
        packed("32FC1; compressedDepth", inverse),
    ):
        depth = convert.to_depth(message)
        assert np.isnan(depth[0, 0])
        assert depth[5, 5] == pytest.approx(1.25, abs=1e-3)


def test_malformed_images_are_named():
    with pytest.raises(ValueError, match="cannot have 72 bytes a row"):
        convert.to_rgb(image("rgb8", RGB[:8]))
    with pytest.raises(ValueError, match="'plaid'"):
        convert.to_rgb(image("plaid", RGB))
    with pytest.raises(ValueError, match="cannot be decoded"):
        convert.to_rgb(build(msg.CompressedImage, {"data": np.zeros(50, np.uint8)}))


@pytest.mark.parametrize("offset", [-40.0, 40.0])
def test_disparity_has_the_offset_removed_once_and_a_range_to_match(offset):
    geometry = StereoGeometry(Camera(24, 16, 500, 500, 11.5, 7.5), 0.093, offset)
    raw = np.full((16, 24), 46.5 + offset, np.float32)
    raw[0, 0] = np.nan
    message = results.disparity_image(
        msg.Header(),
        raw - np.float32(offset),
        geometry,
        LeftFrame(geometry, geometry.camera).bounds(range(int(offset) + 30, int(offset) + 60)),
    )
    sent = convert.to_array(message.image)
    assert sent[0, 0] < message.min_disparity <= sent[5, 5] <= message.max_disparity
    assert message.f * message.t / sent[5, 5] == pytest.approx(1.0)
    assert (message.valid_window.width, message.valid_window.height) == (24, 16)
    message = replace(message, valid_window=msg.RegionOfInterest(height=4294967281))
    disparity, received = results.to_disparity(message, convert.camera_info(msg.Header(), geometry.camera))
    assert np.isnan(disparity).sum() == 1
    assert received.cloud(disparity)[5, 5, 2] == pytest.approx(1.0)


def stamped(milliseconds, **joints):
    return convert.joint_state(round(milliseconds * 1e6), joints)


def synchronizer(left, right, tolerance=2):
    sync = Synchronizer(["left", "right"], tolerance * 10**6)
    for topic, stamps in (("left", left), ("right", right)):
        for stamp in stamps:
            sync.add(topic, stamped(stamp))
    return sync


def taken(sync, **options):
    found = sync.take(**options)
    return found and [convert.stamp_of(message) // 10**6 for message in found[1].values()]


def test_the_newest_complete_set_goes_first_and_takes_the_older_with_it():
    sync = synchronizer([0, 33, 66, 99], [1, 34, 67])
    assert [taken(sync), taken(sync)] == [[66, 67], None]
    sync = synchronizer([0, 33, 66], [1, 67])
    assert [taken(sync, oldest=True) for _ in range(3)] == [[0, 1], [66, 67], None]


def test_frames_that_do_not_belong_together_are_not_paired_and_their_skew_is_known():
    sync = synchronizer([0, 33], [12, 45])
    assert (taken(sync), sync.skew) == (None, 12 * 10**6)


def test_a_looping_bag_does_not_stall():
    sync = synchronizer(range(9000, 9400, 33), [5000])
    assert sync.add("left", stamped(100))
    sync.add("right", stamped(100))
    assert taken(sync) == [100, 100]


def test_joints_are_interpolated_by_name_and_never_extrapolated():
    history = JointHistory()
    for message in (
        stamped(100, a=0.0, b=1.0, c=np.nan),
        stamped(120, b=3.0, a=1.0, c=1.0),
        stamped(1000, a=5.0),
    ):
        history.add(message)
    assert history.at(105 * 10**6) == pytest.approx({"a": 0.25, "b": 1.5})
    assert history.at(99 * 10**6) == history.at(SECOND // 2) == history.at(SECOND + 1) == {}


@given(st.tuples(*[st.floats(-3.1, 3.1)] * 3))
def test_poses_have_scipys_quaternions(vector):
    turn = Rotation.from_rotvec(vector)
    message = convert.pose(rigid(turn.as_matrix(), (1, 2, 3)))
    assert abs(np.dot(astuple(message.orientation), turn.as_quat())) == pytest.approx(1)
    assert np.allclose(convert.to_pose(message), rigid(turn.as_matrix(), (1, 2, 3)), atol=1e-4)
