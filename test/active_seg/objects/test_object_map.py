import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from solids import BASELINE, CAMERA, COLOURS, POSE, box, film, scene_of, segment, tin, turned

from active_seg import ObjectMap, SceneSegmenter
from head_core import InputError
from head_core.geometry import rigid, rotation_about, transform

CARTON, TIN = box(0, 0, (0.06, 0.1, 0.12), yaw=20), tin(0, 0.16, 0.035, 0.09)
NOTHING = tin(0, 5, 0.01, 0.01)  # it keeps the others' colours as they are


@pytest.fixture(scope="module")
def pair():
    return scene_of(CARTON, TIN)


@pytest.fixture
def objects(pair):
    mapped = ObjectMap()
    assert [each.kind for each in mapped.add(pair, POSE)] == ["appeared"] * 2
    return mapped


def places(mapped):
    """Each id's level position in centimetres."""
    return {
        each.id: tuple(np.rint(100 * each.box.pose[:2, 3]).astype(int).tolist()) for each in mapped.objects
    }


def ids(mapped):
    """The carton's and the tin's."""
    return sorted(places(mapped), key=lambda id: places(mapped)[id][1])


def look(mapped, scene, pose=POSE, times=2):
    return sorted((each.kind, each.id) for _ in range(times) for each in mapped.add(scene, pose))


def merged(scene, confidence):
    """As if the segmenter had taken all objects for one."""
    points, colours = (
        np.vstack([getattr(each, name) for each in scene.objects]) for name in ("points", "colours")
    )
    whole = replace(scene.objects[0], points=points, colours=colours, confidence=confidence)
    return replace(
        scene, instances=(scene.instances > 0).view(np.uint8), objects=(whole,), supports=scene.supports[:1]
    )


def halved(scene):
    """As if it had cut the one object into a left and a right part."""
    (whole,) = scene.objects
    middle = round(CAMERA.project(whole.centroid)[0])
    is_right, instances = CAMERA.project(whole.points)[:, 0] >= middle, scene.instances.copy()
    instances[:, middle:] *= 2
    parts = [
        replace(whole, id=id, points=whole.points[side], colours=whole.colours[side], confidence=0.6)
        for id, side in ((1, ~is_right), (2, is_right))
    ]
    return replace(scene, instances=instances, objects=tuple(parts), supports=scene.supports * 2)


def test_views_from_all_around_keep_the_ids_and_add_the_far_side(objects):
    before = places(objects)
    assert sorted(before.values()) == [(0, 0), (0, 16)]
    for pose in map(turned, (130, 230)):
        assert look(objects, scene_of(CARTON, TIN, pose=pose), pose, 1) == []
    assert places(objects) == before
    points = next(each for each in objects.objects if each.id == ids(objects)[1]).points
    mantle = points[(points[:, 2] > 0.01) & (points[:, 2] < 0.08), :2] - (0, 0.16)
    assert np.percentile(np.abs(np.linalg.norm(mantle, axis=1) - 0.035), 95) < 0.002
    assert len(np.unique(np.degrees(np.arctan2(*mantle.T)) // 30)) == 12
    assert {each.last_seen for each in objects.objects} == {2}


def test_a_taken_object_is_removed_also_if_it_was_the_last(objects):
    carton, can = ids(objects)
    assert look(objects, scene_of(NOTHING, TIN), times=1) == [("removed", carton)]
    assert look(objects, scene_of()) == [("removed", can)] and objects.objects == ()


@pytest.mark.parametrize("y", [-0.15, -0.05])
def test_a_moved_object_keeps_its_id(objects, y):
    carton, can = ids(objects)
    assert look(objects, scene_of(box(0, y, (0.06, 0.1, 0.12), yaw=-20), TIN)) == [("moved", carton)]
    assert places(objects) == {carton: (0, round(100 * y)), can: (0, 16)}


def test_a_move_is_reported_also_if_the_new_sighting_is_the_surer(pair):
    mapped = ObjectMap()
    mapped.add(replace(pair, objects=tuple(replace(each, confidence=0.3) for each in pair.objects)), POSE)
    carton, _ = ids(mapped)
    assert look(mapped, scene_of(box(0, -0.045, (0.06, 0.1, 0.12), yaw=20), TIN)) == [("moved", carton)]


def test_one_that_is_taken_and_later_put_down_is_known_again(objects):
    carton, _ = ids(objects)
    look(objects, scene_of(NOTHING, TIN))
    assert look(objects, scene_of(box(-0.1, -0.1, (0.06, 0.1, 0.12)), TIN)) == [("moved", carton)]


def test_another_object_of_the_same_shape_in_the_same_place_is_another_object(objects):
    carton, _ = ids(objects)
    assert look(objects, scene_of(CARTON, TIN, colours=COLOURS[[0, 1, 4, 3]])) == [
        ("appeared", 3),
        ("removed", carton),
    ]


def test_an_object_stays_while_it_is_hidden_out_of_view_or_in_the_dark(objects):
    before = places(objects)
    screen = scene_of(CARTON, TIN, box(-0.15, 0.05, (0.01, 0.4, 0.3)))
    away = POSE @ rigid(rotation_about((0, 1.0, 0)))
    dark = scene_of(CARTON, TIN, colours=COLOURS // 12)
    said = (
        look(objects, screen, times=9)
        + look(objects, scene_of(CARTON, TIN, pose=away), away, 9)
        + look(objects, dark)
    )
    assert before.items() <= places(objects).items() and not {id for _, id in said} & before.keys()


def test_one_frame_with_a_wrong_pose_removes_nothing(objects, pair):
    before = places(objects)
    objects.add(pair, rigid(position=(0, -0.3, 0)) @ POSE)
    look(objects, pair)
    assert places(objects) == before


def test_a_wrong_merge_is_split_and_one_bad_mask_spoils_nothing():
    touching, mapped = scene_of(box(0, 0, (0.06, 0.08, 0.1)), box(0, 0.08, (0.08, 0.08, 0.13))), ObjectMap()
    mapped.add(merged(touching, 0.6), POSE)
    assert len(mapped.objects) == 1
    look(mapped, touching, times=3)
    split = places(mapped)
    assert sorted(split.values()) == [(0, 0), (0, 8)] and 1 in split
    assert look(mapped, merged(touching, 0.9), times=1) == [] and places(mapped) == split


def test_parts_are_joined_under_one_of_their_ids():
    whole, mapped = scene_of(box(0, 0, (0.06, 0.16, 0.1))), ObjectMap()
    mapped.add(halved(whole), POSE)
    assert len(mapped.objects) == 2
    assert look(mapped, whole, times=3) == []
    (found,) = mapped.objects
    assert found.id in (1, 2) and found.box.size == pytest.approx((0.16, 0.06, 0.1), abs=0.006)


def test_a_near_fixation_outweighs_many_far_frames_whose_depth_is_off():
    far, mapped = POSE @ rigid(position=(0, 0, -0.7)), ObjectMap()
    image, disparity, _ = film(TIN, pose=far)
    peripheral = SceneSegmenter(CAMERA, BASELINE).segment(image, disparity * 1.008, up=far[2, :3])

    def error():
        return np.linalg.norm(mapped.objects[0].box.pose[:2, 3] - (0, 0.16))

    look(mapped, peripheral, far, 5)
    assert error() > 0.006
    assert mapped.add(segment(*film(TIN)[:2], (0, 0.16, 0.09)), POSE) == ()
    look(mapped, peripheral, far, 30)
    assert error() < 0.003 and len(mapped.objects) == 1


def test_the_world_frame_can_be_any(pair):
    world = rigid(rotation_about((2.0, -1.0, 0.5)), (30, -20, 5))
    here, there = ObjectMap(), ObjectMap()
    here.add(pair, POSE)
    there.add(pair, world @ POSE)
    for one, other in zip(here.objects, there.objects, strict=True):
        assert transform(world, one.box.pose[:3, 3]) == pytest.approx(other.box.pose[:3, 3], abs=0.002)
        assert one.shape.kind == other.shape.kind


def test_a_saved_map_goes_on_as_the_original_does_and_stops_growing(objects, pair, tmp_path):
    sizes = []
    for _ in range(2):
        look(objects, pair, times=40)
        objects.save(path := tmp_path / "table.map")
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0] and [each.name for each in tmp_path.iterdir()] == ["table.map"]
    loaded, changed = ObjectMap.load(path), scene_of(NOTHING, TIN, box(0, -0.15, (0.05, 0.05, 0.05)))
    assert all(
        np.array_equal(a.points, b.points) for a, b in zip(objects.objects, loaded.objects, strict=True)
    )
    assert look(loaded, changed) == look(objects, changed) != [] and places(loaded) == places(objects)


def test_bad_poses_and_empty_scenes_are_refused_and_change_nothing(objects, pair, tmp_path):
    blind = SceneSegmenter(CAMERA, BASELINE).segment(pair.observation.image, np.full((240, 320), np.nan))
    missed = segment(*film(TIN)[:2], (0, -0.2, 0), frames=1)
    objects.save(tmp_path / "before")
    for scene, pose, cause in (
        (pair, POSE * np.nan, "NaN"),
        (pair, POSE @ np.diag([2, 2, 2, 1]), "scales"),
        (pair, POSE @ np.diag([1, 1, -1, 1]), "mirrors"),
        (pair, POSE[:3], r"\(3, 4\)"),
        (blind, POSE, "empty: no pixel has depth"),
        (missed, POSE, "empty: the fixation is on the supporting surface"),
    ):
        with pytest.raises(ValueError, match=cause):
            objects.add(scene, pose)
    objects.save(tmp_path / "after")
    assert np.array_equal(*(np.load(tmp_path / name)["index"] for name in ("before", "after")))


def test_a_damaged_file_is_refused_by_name_or_still_whole(objects, tmp_path):
    objects.save(path := tmp_path / "map.npz")
    whole, arrays, rng = path.read_bytes(), dict(np.load(path)), np.random.default_rng(0)
    newer = json.dumps(json.loads(arrays["index"].tobytes()) | {"format": 2}).encode()
    for change, cause in (
        ({"index": np.frombuffer(newer, np.uint8)}, "its format is 2"),
        ({"labels_0": arrays["labels_0"][:9]}, "labels_0"),
        ({"points_0": np.array([{}])}, "pickle"),
    ):
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match=cause):
            ObjectMap.load(path)
    directory = zipfile.ZipFile(io.BytesIO(whole)).start_dir
    flips = [*rng.integers(len(whole), size=30), *rng.integers(directory, len(whole), 150)]
    for damaged in (
        b"",
        b"text",
        whole[:5000],
        *(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :] for at in flips),
    ):
        path.write_bytes(damaged)
        try:
            assert [len(each.points) for each in ObjectMap.load(path).objects] == [
                len(each.points) for each in objects.objects
            ]
        except InputError as error:
            assert "map.npz cannot be read as an object map" in str(error)
