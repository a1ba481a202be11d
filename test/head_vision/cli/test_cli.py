import csv
import json
import os
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
import yaml
from solids import BASELINE, CAMERA, POSE, box, film, iou, tin

from head_core import Head
from head_core.gaze import look_at
from head_vision import files
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World
from persistent_bg import BackgroundStore, ForegroundDetector


def test_help_loads_nothing_heavy():
    code = (
        "import sys, head_vision.cli; print(*sorted({'numpy', 'cv2', 'numba', 'pydantic'} & "
        "sys.modules.keys()))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


def test_an_error_is_one_line_and_a_failing_code(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-m", "head_vision", "background", "info", tmp_path / "none.db"],
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stderr) == (1, f"error: there is no store at {tmp_path / 'none.db'}\n")


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    folder, head = tmp_path_factory.mktemp("stills"), Head.load("armar3")
    with World(head, SceneSettings(seed=6)) as world:
        thing, camera = world.things()[0], world.cameras["foveal_left_optical"]
        world.set(joints := look_at(head, thing.pose[:3, 3], dict.fromkeys(head.joints, 0.0)))
        left, depth = world.look("foveal_left_optical")
        right, _ = world.look("foveal_right_optical")
        centre = np.linalg.solve(world.pose("foveal_left_optical"), thing.pose)[:3, 3]
    for name, image in (("left", left), ("right", right), ("depth", np.rint(depth * 1000).astype(np.uint16))):
        files.write_image(folder / f"{name}.png", image)
    matrices = {
        "camera_matrix": camera.matrix,
        "distortion_coefficients": np.zeros(5),
        "rectification_matrix": np.eye(3),
        "projection_matrix": camera.matrix @ np.eye(3, 4),
    }
    (folder / "camera.yaml").write_text(
        yaml.dump(
            {"image_width": 640, "image_height": 480}
            | {key: {"data": value.ravel().tolist()} for key, value in matrices.items()}
        )
    )
    pair = [
        folder / "left.png",
        folder / "right.png",
        "--calibration",
        *[folder / "camera.yaml"] * 2,
        "--head",
        "armar3",
        "--rig",
        "foveal",
    ]
    return (
        folder,
        pair + [f"--joint={name}={joints[name]}" for name in ("eye_left", "eye_right")],
        centre,
        depth,
    )


@pytest.mark.parametrize("source", ["pair", "depth"])
def test_segment_writes_the_object_in_metres(run, stills, tmp_path, source):
    folder, pair, centre, _ = stills
    inputs = (
        pair
        if source == "pair"
        else [folder / "left.png", "--depth", folder / "depth.png", "--camera", folder / "camera.yaml"]
    )
    assert run("segment", *inputs, "--at", 320, 240, "--out", tmp_path) is None
    found = json.loads((tmp_path / "object.json").read_text())["object"]
    assert np.linalg.norm(np.array(found["box"]["pose"])[:3, 3] - centre) < 0.01
    points = np.frombuffer(
        (tmp_path / "object.ply").read_bytes().split(b"end_header\n")[1],
        [("xyz", "<f4", 3), ("rgb", "u1", 3)],
    )
    assert points["xyz"].mean(axis=0) == pytest.approx(found["centroid"], abs=0.005)
    assert cv2.imread(str(tmp_path / "mask.png"))[240, 320, 0] == 255
    assert "outside" in run("segment", *inputs, "--at", 700, 0, "--out", tmp_path, "--overwrite")


def test_calibrate_eyes_finds_a_wrong_zero(run, stills, capsys):
    _, pair, _, depth = stills
    wrong = f"--joint=eye_right={float(pair[-1].split('=')[-1]) + 0.004}"
    assert (
        run(
            "calibrate-eyes",
            *pair[:-1],
            wrong,
            "--at",
            320,
            440,
            "--distance",
            depth[440, 320] * np.hypot(1, 200 / 1253),
        )
        is None
    )
    assert yaml.safe_load(capsys.readouterr().out)["right_correction"] == pytest.approx(
        [0, -0.004, 0], abs=4e-4
    )


@pytest.mark.parametrize("name", ["d.npy", "d.PFM"])
def test_stereo_writes_disparity(run, texture, tmp_path, name):
    files.write_image(tmp_path / "l.png", texture(160, 80))
    files.write_image(tmp_path / "r.png", np.roll(texture(160, 80), -12, axis=1))
    assert run("stereo", tmp_path / "l.png", tmp_path / "r.png", "--out", tmp_path / name) is None
    assert np.nanmedian(
        np.load(tmp_path / name) if name == "d.npy" else cv2.imread(str(tmp_path / name), -1)
    ) == pytest.approx(12, abs=0.1)
    assert "could change the input" in run(
        "stereo", tmp_path / "l.png", tmp_path / "r.png", "--out", tmp_path / "l.png", "--overwrite"
    )


def test_a_mixed_folder_reads_in_natural_order_as_the_same_pixels(texture, tmp_path):
    grey = texture(32, 24)[..., 0]
    for name, pixels in (
        ("Shot10.PNG", grey),
        ("shot2.png", grey.astype(np.uint16) * 257),
        ("SHOT1.Tif", np.dstack([grey] * 3 + [np.full_like(grey, 255)])),
    ):
        cv2.imwrite(str(tmp_path / name), pixels)
    (tmp_path / "._shot2.png").write_text("a Mac was here")
    found = files.image_files(tmp_path)
    assert [path.name for path in found] == ["SHOT1.Tif", "shot2.png", "Shot10.PNG"]
    assert all(np.array_equal(files.read_image(path), texture(32, 24)) for path in found)


def test_a_video_teaches_a_room_that_the_other_commands_use(run, tripod, tmp_path, capsys):
    video = cv2.VideoWriter(str(tmp_path / "sweep.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
    for pan in np.linspace(0, 1.2, 13):
        video.write(tripod.look(pan, 0)[..., ::-1])
    video.release()
    store, frames, masks = tmp_path / "room.db", tmp_path / "frames", tmp_path / "masks"
    assert run("background", "teach", store, tmp_path / "sweep.avi") is None
    assert "not from homed encoders" in capsys.readouterr().out
    truth = np.zeros((240, 320), bool)
    truth[60:200, 130:180] = True
    frames.mkdir(), masks.mkdir()
    for index, pan in enumerate((0.35, 0.55, 0.75)):
        files.write_image(
            frames / f"{index}.png", np.where(truth[..., None], np.uint8([30, 20, 60]), tripod.look(pan, 0))
        )
        files.write_image(masks / f"{index}.png", truth)

    assert run("background", "locate", store, frames) is None
    assert [float(line.split(",")[1]) for line in capsys.readouterr().out.splitlines()[1:]] == pytest.approx(
        np.degrees([0.35, 0.55, 0.75]), abs=0.3
    )
    assert run("background", "detect", store, frames, "--out", tmp_path / "found") is None
    assert np.mean((files.read_labels(tmp_path / "found/000001_1.png") > 0) != truth) < 0.015
    assert run("background", "activity", store, frames, "--out", tmp_path / "share.npy") is None
    assert np.load(tmp_path / "share.npy")[90, 180 - 32] == pytest.approx(0.5, abs=0.05)
    assert not BackgroundStore.open(store).activity().any()
    assert (
        run(
            "train",
            "--store",
            store,
            "--frames",
            frames,
            "--masks",
            masks,
            "--out",
            tmp_path / "weights.json",
        )
        is None
    )
    trained = ForegroundDetector(BackgroundStore.open(store), weights=str(tmp_path / "weights.json"))
    assert np.mean(trained.detect(files.read_image(frames / "1.png")).mask != truth) < 0.015


def test_a_bag_teaches_a_homed_store(run, recording, tmp_path, capsys):
    assert run("simulate", tmp_path / "sweep", "--sweep", "--seed", 5, "--set", "frame_rate=3") is None
    assert run("background", "teach", tmp_path / "room.db", tmp_path / "sweep") is None
    said = capsys.readouterr().out
    assert "angles: from homed encoders" in said
    assert float(re.search(r"([\d.]+)% foreground", said)[1]) <= 0.1  # parallax is not taken for people
    assert (
        run("replay", recording.bag, "--store", tmp_path / "room.db", "--out", tmp_path / "out", "--no-video")
        is None
    )
    scores = json.loads((tmp_path / "out/summary.json").read_text())
    assert scores["angle_error_deg"] < 0.1 and scores["foreground_f"] > 0.85


@pytest.fixture
def room_and_frames(tripod, tmp_path):
    tripod.teach(tmp_path / "room.db", (0,), (0,)).close()
    (tmp_path / "frames").mkdir()
    for name, room in (("=1+1", 0), ("b", 1), ("c", 1)):
        files.write_image(tmp_path / f"frames/{name}.png", tripod.look(0, 0, room))
    return tmp_path / "room.db", tmp_path / "frames"


def test_detect_counts_unknown_frames_and_leaves_only_its_own_results(run, room_and_frames, tmp_path, capsys):
    (store, frames), out = room_and_frames, tmp_path / "out"
    assert run("background", "detect", store, frames, "--out", out) is None
    assert "2 unknown\n  2 frames: the image matches no taught direction" in capsys.readouterr().out
    (out / "notes.txt").write_text("mine")
    assert (
        run("background", "detect", store, frames / "c.png", "--out", out, "--overwrite", "--no-overlays")
        is None
    )
    assert sorted(path.name for path in out.iterdir()) == ["000000_c.png", "notes.txt", "regions.jsonl"]
    assert "matches no" in json.loads((out / "regions.jsonl").read_text())["reason"]


def test_locate_gives_its_reasons_and_a_name_stays_text(run, room_and_frames, capsys):
    assert run("background", "locate", *room_and_frames) is None
    located, unsure, _ = csv.DictReader(capsys.readouterr().out.splitlines())
    assert (located["frame"], float(located["pan"]), located["reason"]) == ("'=1+1", 0, "")
    assert (unsure["pan"], unsure["reason"]) == ("", "the image matches no taught direction well enough")
    assert "did you mean 'pan'" in run("background", "locate", *room_and_frames, "--joint", "pann=0")


def command(*arguments, prelude="", **options):
    code = f"from head_vision.cli import main\n{prelude}\nmain()"
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
    )


def test_files_that_cannot_be_read_or_written_get_their_cause(texture, tmp_path):
    files.write_image(image := tmp_path / "image.png", texture(64, 48))
    with (tmp_path / "depth.npy").open("wb") as file:
        np.savez(file, depth=np.ones((48, 64)))
    rgbd = (
        "segment",
        image,
        "--depth",
        tmp_path / "depth.npy",
        "--focal",
        60,
        "--at",
        9,
        9,
        "--out",
        tmp_path / "out",
    )
    assert (
        "cannot hold this colour picture"
        in command("stereo", image, image, "--out", tmp_path / "x.pgm").stderr
    )
    assert command(*rgbd).stderr.startswith(f"error: {tmp_path / 'depth.npy'} is not one array")


def test_too_little_memory_is_named(tmp_path):
    files.write_image(image := tmp_path / "large.png", np.zeros((4000, 8000), np.uint8))
    limit = (
        "import resource, head_vision.cli.stills; pages = int(open('/proc/self/statm').read().split()[0]); "
        "resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 10**8,) * 2)"
    )
    ended = command(
        "segment",
        image,
        image,
        "--focal",
        5000,
        "--baseline",
        0.1,
        "--at",
        9,
        9,
        "--out",
        tmp_path / "out",
        prelude=limit,
    )
    assert ended.stderr.startswith("error: there is not enough memory")


def test_kernels_run_where_no_cache_can_be_written():
    """Numba is left only the place that NUMBA_CACHE_DIR names, and that is unset."""
    environment = os.environ | {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "",
    }
    code = "from head_core.simd import aligned; print(len(aligned(5)))"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment)
    assert ended.stdout == "5\n" and "NUMBA_CACHE_DIR" in ended.stderr


def test_a_verged_pair_with_no_calibration_is_aligned_on_a_distance(run, stills, tmp_path):
    folder, _, centre, depth = stills
    roll_and_drop = cv2.getRotationMatrix2D((320, 240), 1.5, 1) + np.array([(0, 0, 17), (0, 0, 9)])
    askew = cv2.warpAffine(files.read_image(folder / "right.png"), roll_and_drop, (640, 480))
    files.write_image(tmp_path / "askew.png", askew)
    rig = Head.load("armar3").rig("foveal")
    lens = (
        "--focal",
        320 / np.tan(rig.field_of_view / 2),
        "--baseline",
        0.093,
        "--at",
        320,
        240,
        "--overwrite",
    )
    out = "--out", tmp_path / "out"
    assert (
        run(
            "segment", folder / "left.png", tmp_path / "askew.png", *lens, "--distance", depth[240, 320], *out
        )
        is None
    )
    found = json.loads((tmp_path / "out/object.json").read_text())["object"]
    assert (
        np.linalg.norm(np.array(found["box"]["pose"])[:3, 3] - centre) < 0.02
    )  # the left eye is turned, and taken not to be
    assert np.array_equal(files.read_image(tmp_path / "out/image.png"), files.read_image(folder / "left.png"))
    assert "positive number" in run(
        "segment", folder / "left.png", tmp_path / "askew.png", *lens, "--distance", 0, *out
    )
    files.write_image(tmp_path / "blank.png", np.zeros_like(askew))
    assert "not found in the right" in run(
        "segment", folder / "left.png", tmp_path / "blank.png", *lens, "--distance", 1, *out
    )


def test_segment_takes_corrections_in_the_files_pixels(run, stills, tmp_path):
    _, pair, _, _ = stills
    hand = np.zeros((480, 640), np.uint8)
    hand[250:275] = 1
    files.write_image(tmp_path / "hand.png", hand)
    command = "segment", *pair, "--at", 320, 240, "--out", tmp_path / "out", "--overwrite"
    assert (
        run(*command, "--ignore", tmp_path / "hand.png", "--include", "320,290", "--exclude", "320,200")
        is None
    )
    mask = cv2.imread(str(tmp_path / "out/mask.png"), 0)
    assert mask[[240, 290], 320].all() and not mask[254:271, 200:440].any() and not mask[200, 320]
    assert "X,Y" in run(*command, "--include", "320")
    files.write_image(tmp_path / "hand.png", hand[:100])
    assert "640×100" in run(*command, "--ignore", tmp_path / "hand.png")


def test_segment_all_writes_every_object_with_its_size(run, tmp_path):
    image, disparity, truth = film(box(0, 0, (0.06, 0.1, 0.12)), tin(0, 0.16, 0.035, 0.09))
    files.write_image(tmp_path / "colour.png", image)
    np.save(tmp_path / "depth.npy", CAMERA.fx * BASELINE / disparity)
    given = (
        "segment",
        tmp_path / "colour.png",
        "--depth",
        tmp_path / "depth.npy",
        "--focal",
        CAMERA.fx,
        "--out",
        tmp_path / "out",
    )
    assert "--at, or --all" in run(*given)
    assert "--all takes no" in run(*given, "--all", "--include", "3,4")
    assert run(*given, "--all", "--up", *POSE[2, :3]) is None
    found = {
        each["shape"]["kind"]: each
        for each in json.loads((tmp_path / "out/objects/objects.json").read_text())["objects"]
    }
    instances = files.read_pixels(tmp_path / "out/instances.png")
    for solid, (kind, size) in enumerate({"box": (0.1, 0.06, 0.12), "cylinder": (0.07, 0.07, 0.09)}.items()):
        assert found[kind]["box"]["size"] == pytest.approx(size, abs=0.006)
        assert iou(instances == found[kind]["id"], truth == solid) > 0.9
