import os
import resource
import shutil
import signal
import sqlite3
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from head_core import Camera, Head
from persistent_bg import ActivityMap, BackgroundStore
from persistent_bg.memory.results import Foreground, Pose
from persistent_bg.memory.store_file import StoreError

CAMERA = Camera(64, 48, 60, 60, 31.5, 23.5, (-0.1, 0.01, 0, 0, 0))
forks = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def picture(number):
    return np.random.default_rng(number).integers(0, 256, (48, 64, 3), np.uint8)


def add(store, number):
    return store.add(picture(number), {"pan": number / 1e4, "tilt": 0.1})


@pytest.fixture
def path(tmp_path):
    with BackgroundStore.create(tmp_path / "a room?#.db", CAMERA) as store:
        for number in range(3):
            add(store, number)
    return store.path


def test_the_one_file_holds_everything(tmp_path):
    head = Head.load("bisight")
    joints = {"pan": 0.3, "tilt": 0.1, "verge_left": 0.02}
    with BackgroundStore.create(tmp_path / "room.db", CAMERA, head) as store:
        store.add(picture(1), joints, homed=False)
        store.save_activity(np.full((2, 180, 360), 2.5))
        shutil.copy(tmp_path / "room.db", tmp_path / "copy.db")
    with BackgroundStore.open(tmp_path / "copy.db") as store:
        (record,) = store.records()
        assert (store.camera, len(store), store.homed, record.joints) == (CAMERA, 1, False, joints)
        assert np.array_equal(store.image(record.id), picture(1))
        assert np.array_equal(store.head.pose("left_optical", joints), head.pose("left_optical", joints))
        assert np.all(store.activity() == 2.5)


def test_writes_that_are_refused_change_nothing(path):
    with BackgroundStore.open(path, writable=True) as store:
        store.freeze()
    before = path.read_bytes()
    with pytest.raises(StoreError, match="exists"):
        BackgroundStore.create(path, CAMERA)
    with BackgroundStore.open(path) as store, pytest.raises(StoreError, match="read-only"):
        add(store, 3)
    with BackgroundStore.open(path, writable=True) as store:
        with pytest.raises(StoreError, match="frozen"):
            add(store, 3)
        with pytest.raises(ValueError, match="'tilt' is nan"):
            store.add(picture(0), {"pan": 0, "tilt": np.nan})
        with pytest.raises(ValueError, match="64×48"):
            store.add(picture(0)[1:], {"pan": 0, "tilt": 0})
    assert path.read_bytes() == before


def execute(path, statement):
    database = sqlite3.connect(path, isolation_level=None)
    database.execute(statement)
    database.close()


def flip_a_bit_of_an_image(path):
    data = bytearray(path.read_bytes())
    data[data.rindex(b"IDAT") + 50] ^= 4
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "not a head_vision store"),
        (lambda path: path.write_text("dear diary " * 500), "not a head_vision store"),
        (lambda path: (path.unlink(), execute(path, "CREATE TABLE other (x)")), "not a head_vision store"),
        (lambda path: execute(path, "PRAGMA user_version = 3"), "newer"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
        (flip_a_bit_of_an_image, "damaged"),
        (lambda path: execute(path, "UPDATE meta SET value = '{' WHERE key = 'camera'"), "damaged"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_left_as_it_was(path, spoil, cause):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=f"a room.*{cause}"):
        BackgroundStore.open(path, writable=True)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])  # noqa: PTH208


def test_another_cameras_store_is_refused(path):
    BackgroundStore.open(path, camera=Camera(64, 48, 60.2, 60.2, 31.5, 23.6, CAMERA.distortion)).close()
    with pytest.raises(StoreError, match="another camera"):
        BackgroundStore.open(path, camera=Camera(64, 48, 70, 70, 31.5, 23.5))


def write_in_a_child(path, prepare=lambda: None):
    """Adds views until it dies, and acknowledges each with a byte."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        return child, os.fdopen(reading, "rb", buffering=0)
    try:
        prepare()
        store = BackgroundStore.open(path, writable=True)
        while True:
            add(store, len(store))
            os.write(writing, b".")
    except StoreError:
        os._exit(7)
    finally:
        os._exit(1)


def assert_whole(path, least):
    with BackgroundStore.open(path) as store:
        records = store.records()
        assert least <= len(store) == len(records) <= least + 1
        assert np.array_equal(store.image(records[least - 1].id), picture(least - 1))
        return len(store)


@forks
def test_200_kills_lose_no_acknowledged_view(path):
    rng, views, interrupted = np.random.default_rng(0), 3, 0
    for _ in range(200):
        child, acknowledgements = write_in_a_child(path)
        with acknowledgements:
            first = acknowledgements.read(1)
            time.sleep(rng.uniform(0, 0.004))
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            interrupted += path.with_name(path.name + "-journal").exists()
            views = assert_whole(path, views + len(first + acknowledgements.read()))
    assert interrupted > 10


@forks
def test_a_full_disk_loses_nothing(path):
    child, acknowledgements = write_in_a_child(
        path, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
    )
    with acknowledgements:
        views = 3 + len(acknowledgements.read())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    assert assert_whole(path, views) == views > 3


def writer_thread(path, numbers):
    def write():
        with BackgroundStore.open(path, writable=True) as store:
            for number in numbers:
                add(store, number)

    return threading.Thread(target=write)


def test_readers_see_whole_revisions_while_one_writes(path):
    writer = writer_thread(path, range(3, 40))
    with BackgroundStore.open(path) as reader:
        writer.start()
        while writer.is_alive():
            with reader.reading():
                assert reader.revision == len(reader.records())
        assert len(reader) == 40


def everything(store):
    records = store.records()
    return (
        (
            store.camera,
            store.head and (store.head.urdf, store.head.profile),
            store.frozen,
            store.revision,
            records,
        ),
        [(record.hours, store.spread(record.id).tobytes()) for record in records],
        [(change, store.change_picture(change.id).tobytes()) for change in store.changes()],
        store.hourly_activity().tobytes(),
        [store.image(record.id).tobytes() + store.preview(record.id).tobytes() for record in records],
        store.activity().tobytes(),
    )


def test_no_flipped_bit_changes_the_store_unnoticed(tmp_path):
    with BackgroundStore.create(tmp_path / "room.db", CAMERA, Head.load("pan_tilt")) as store:
        store.add(
            np.full((48, 64, 3), 9, np.uint8),
            {"pan": 0.1, "tilt": 0.2},
            spread=np.ones((24, 32, 6)),
            hours=[3],
        )
        store.add_change(
            "accepted", Pose({}, np.eye(3), np.zeros(3), np.eye(2)), (2, 3), np.ones((9, 9, 4), np.uint8)
        )
        store.save_activity(np.ones((2, 180, 360)), np.ones((24, 2, 30, 60)))
        true = everything(store)
    data, rng, refused = (tmp_path / "room.db").read_bytes(), np.random.default_rng(0), 0
    for place in rng.choice(np.flatnonzero(np.frombuffer(data, np.uint8)), 600):
        flipped = bytearray(data)
        flipped[place] ^= 1 << rng.integers(8)
        (tmp_path / "flipped.db").write_bytes(flipped)
        try:
            store = BackgroundStore.open(tmp_path / "flipped.db")
        except StoreError:
            refused += 1
        else:
            with store:
                assert everything(store) == true
    assert refused > 300


@pytest.mark.parametrize("replace", [shutil.copyfile, os.replace])
def test_a_reader_notices_another_store_in_the_place_of_its_own(path, tmp_path, replace):
    with BackgroundStore.create(tmp_path / "other.db", CAMERA) as other:
        for number in range(3):
            other.add(picture(number + 10), {"pan": number / 1e4, "tilt": 0.1})
    with BackgroundStore.open(path) as reader:
        assert np.array_equal(reader.image(1), picture(0))
        replace(other.path, path)
        with pytest.raises(StoreError, match="replaced by another store"):
            reader.image(1)


def test_two_writers_of_activity_lose_nothing(path):
    pose = Pose({}, np.eye(3), np.zeros(3), np.eye(2))
    found = Foreground(np.zeros((48, 64), bool), np.ones((48, 64), bool), (), pose)
    maps = [ActivityMap(BackgroundStore.open(path, writable=True)) for _ in range(2)]
    for _ in range(2):
        for activity, seconds in zip(maps, (100, 30), strict=True):
            activity.add(found, seconds)
            activity.save()
    assert BackgroundStore.open(path).activity()[0].max() == pytest.approx(260)


def test_a_copy_is_one_whole_revision_while_another_connection_writes(path, tmp_path):
    writer = writer_thread(path, range(3, 30))
    with BackgroundStore.open(path) as store:
        writer.start()
        while writer.is_alive():
            store.copy_to(tmp_path / "copy.db")
            with BackgroundStore.open(tmp_path / "copy.db") as copy:
                assert (copy.identity, copy.revision) == (store.identity, len(copy))


def test_a_store_of_format_1_opens_whole_and_becomes_format_2_at_its_first_write(tmp_path):
    """The file was written by version 0.1.0."""
    path = Path(shutil.copy(Path(__file__).parent / "data/format_1.db", tmp_path))
    before = path.read_bytes()

    def check(store):
        records = store.records()
        assert store.camera == Camera(32, 24, 30, 30, 15.5, 11.5, (-0.1, 0.01, 0, 0, 0))
        assert store.head.pose("camera_optical", {"pan": 0, "tilt": 0})[:3, 3] == pytest.approx(
            (0.03, 0, 0.12)
        )
        assert [(each.view, each.joints["pan"], each.homed, each.rotation) for each in records] == [
            (1, 0.0, True, None),
            (1, 0.02, True, None),
            (2, 0.3, False, [1, 0, 0, 0, 1, 0, 0, 0, 1]),
        ]
        for record, seed in zip(records, (0, 2, 1), strict=True):
            assert np.array_equal(
                store.image(record.id), np.random.default_rng(seed).integers(0, 256, (24, 32, 3), np.uint8)
            )
        assert [(each.learnt, each.zoom, store.spread(each.id)) for each in records] == [
            (False, 1, None),
            (True, 1, None),
            (False, 1, None),
        ]
        assert not store.changes() and not store.hourly_activity().any()
        assert store.activity()[:, 90, 180].tolist() == [100, 25] and store.activity().sum() == 125

    with BackgroundStore.open(path) as reader, BackgroundStore.open(path, writable=True) as writer:
        for store in (reader, writer):
            check(store)
            assert (store.frozen, store.revision) == (True, 6)
        assert path.read_bytes() == before
        writer.freeze(False)
        check(reader)
    with BackgroundStore.open(path, writable=True) as store:
        check(store)
        assert (store.identity, store.frozen, store.revision) == (reader.identity, False, 7)
        store.add_hours(1, {7})
        check(store)
    assert path.read_bytes()[60:64] == (2).to_bytes(4)  # SQLite's user_version
