import os
import resource
import shutil
import signal
import sqlite3
import threading
import time

import numpy as np
import pytest

from head_core import Camera, Head
from persistent_bg import BackgroundStore
from persistent_bg.store_file import StoreError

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


def test_readers_see_whole_revisions_while_one_writes(path):
    def write():
        with BackgroundStore.open(path, writable=True) as store:
            for number in range(3, 40):
                add(store, number)

    writer = threading.Thread(target=write)
    with BackgroundStore.open(path) as reader:
        writer.start()
        while writer.is_alive():
            with reader.reading():
                assert reader.revision == len(reader.records())
        assert len(reader) == 40
