"""The room on disk: its views, its activity map, and the camera and head that they belong to."""

import json
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from head_core import Camera, Head, InputError
from head_core.head import Joints
from head_core.images import check_image, to_grey, to_rgb
from head_core.profile import Profile
from persistent_bg.memory import store_format
from persistent_bg.memory.aim import LONGEST_ZOOM, WIDEST_ZOOM
from persistent_bg.memory.compatibility import camera_difference, head_difference
from persistent_bg.memory.downscaled_cameras import DownscaledCameras
from persistent_bg.memory.records import HOURS, Change, ChangeKind, Record
from persistent_bg.memory.results import Pose
from persistent_bg.memory.store_file import StoreError, StoreFile, set_aside
from persistent_bg.memory.store_format import CHANGE_COLUMNS, FORMAT_1_APPEARANCES, Damage, parse

MAX_VIEWS = 10_000
MAX_CHANGES = 200
ACTIVITY_SHAPE = (2, 180, 360)
HOURLY_SHAPE = (HOURS, 2, 30, 60)


class BackgroundStore:
    """Views of a room, keyed by the head's joints. Use `create` or `open`."""

    def __init__(self, file: StoreFile) -> None:
        self._file, self._database = file, file.database
        self.path, self.writable = file.path, file.writable
        try:
            file.verify()
            self._load()
        except StoreError:
            self.close()
            raise

    @classmethod
    def create(cls, path: str | PathLike[str], camera: Camera, head: Head | None = None) -> Self:
        """A new, empty store for the left camera of the head's widest rig. It never overwrites."""
        path = Path(path)
        try:
            path.touch(exist_ok=False)
        except OSError as error:
            raise StoreError(f"cannot create the store {path}: {error.strerror}") from None
        described = {"profile": head.profile.model_dump(), "urdf": head.urdf} if head and head.urdf else None
        file = StoreFile(path, writable=True)
        try:
            file.initialise({"camera": asdict(camera), "head": described, "revision": 0, "frozen": False})
        except StoreError:
            file.database.close()
            path.unlink()
            raise
        return cls(file)

    @classmethod
    @contextmanager
    def building(cls, path: Path, camera: Camera, head: Head | None, replace: bool = False) -> Iterator[Self]:
        """A new store that gets its name only once the block has ended well.

        With `replace`, a store of that name is then set aside.
        """
        unfinished = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.unfinished")
        try:
            with cls.create(unfinished, camera, head) as store, store.writing():
                yield store
            cls.check_free(path, replace)
            if path.exists():
                set_aside(path)
            unfinished.rename(path)
        finally:
            unfinished.unlink(missing_ok=True)

    @classmethod
    def check_free(cls, path: Path, replace: bool = False) -> None:
        """Raises unless a new store may have this name."""
        if not path.parent.is_dir():
            raise StoreError(f"cannot create the store {path}: there is no folder {path.parent}")
        if path.exists() and not replace:
            raise StoreError(
                f"{path} exists; choose another name, or replace it, which keeps it beside the new one"
            )
        try:
            old = cls.open(path)
        except StoreError:
            return  # what is damaged may be set aside too
        with old:
            old._check_not_frozen()

    @classmethod
    def open(cls, path: str | PathLike[str], writable: bool = False, *, camera: Camera | None = None) -> Self:
        """Checks the whole file, and that it is of this camera if one is given."""
        path = Path(path)
        if not path.is_file():
            raise StoreError(f"there is no store at {path}")
        store = cls(StoreFile(path, writable))
        try:
            if camera:
                store.check_camera(camera)
        except StoreError:
            store.close()
            raise
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def __len__(self) -> int:
        return self._query("SELECT count(*) FROM views")[0][0]

    @property
    def identity(self) -> str:
        """The same for all copies and revisions of this store, and for no other."""
        return self._file.identity

    @property
    def fingerprint(self) -> str:
        """Of the content, as the last read or write found it."""
        return self._file.fingerprint

    @property
    def revision(self) -> int:
        """Rises with every write."""
        return self._meta("revision")

    @property
    def frozen(self) -> bool:
        return self._meta("frozen")

    @property
    def homed(self) -> bool:
        """Whether every angle in the store came from homed encoders."""
        return bool(self._query("SELECT min(homed) FROM images")[0][0])

    def reading(self) -> AbstractContextManager[None]:
        """All reads inside see one revision."""
        return self._file.reading()

    def writing(self) -> AbstractContextManager[None]:
        """All writes inside happen, or none."""
        return self._file.writing()

    def copy_to(self, path: Path) -> None:
        """One whole revision, also while another process writes."""
        self._file.copy_to(path)

    def check_camera(self, camera: Camera) -> None:
        if difference := camera_difference(self.camera, camera):
            raise StoreError(f"{self.path} was taught with another camera or lens {difference}")

    def check_head(self, head: Head) -> None:
        """Raises unless the stored angles mean the same on this head."""
        if difference := head_difference(self.head, head) if self.head or self.homed else "":
            raise StoreError(
                f"{self.path} was taught with another head or URDF: {difference}; teach the room again"
            )

    def add(
        self,
        image: np.ndarray,
        joints: Joints,
        *,
        homed: bool = True,
        rotation: np.ndarray | None = None,
        view: int | None = None,
        replacing: int | None = None,
        zoom: float = 1.0,
        spread: np.ndarray | None = None,
        hours: Iterable[int] = (),
        learnt: bool = False,
    ) -> int:
        """Stores a new view or, with `view`, another appearance of one, in place of the image `replacing`.

        Returns the image's id once it is on disk. `homed` says that the angles are from homed encoders.
        `rotation` is the camera's, if it was measured more exactly than the joints give it. `spread` is as
        in `persistent_bg.foreground.spread`, and the rest as in `Record`.
        """
        if not WIDEST_ZOOM <= zoom <= LONGEST_ZOOM:
            raise InputError(f"the zoom must be from {WIDEST_ZOOM:g} to {LONGEST_ZOOM:g}, not {zoom:g}")
        image = to_rgb(check_image(image, "image", self.camera.size))
        head = self.head or Head.pan_tilt()
        head.pose(head.rig().left, joints)
        angles = json.dumps({name: float(joints[name]) for name in head.carriers})
        preview = _png(self.cameras.straighten(to_grey(image)))
        picture = _png(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        measured = json.dumps(None if rotation is None else np.ravel(rotation).tolist())
        packed = b"" if spread is None else _pack(spread.reshape(self._spread_shape), "<f2")
        appearance = float(zoom), learnt, json.dumps(sorted(set(map(int, hours)))), zlib.crc32(packed), packed
        with self.writing():
            self._check_not_frozen()
            if view is None:
                if len(self) >= MAX_VIEWS:
                    raise StoreError(f"{self.path} holds the limit of {MAX_VIEWS} views")
                view = self._database.execute("INSERT INTO views VALUES (NULL, ?)", (angles,)).lastrowid or 0
            self.remove([replacing] if replacing else [])
            checksum = store_format.image_checksum(angles, measured, preview, picture)
            row = view, angles, measured, homed, time.time(), checksum, preview, picture
            added = self._database.execute("INSERT INTO images VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            self._query("INSERT INTO appearances VALUES (?, ?, ?, ?, ?, ?)", added.lastrowid, *appearance)
        return added.lastrowid or 0

    def remove(self, images: Iterable[int]) -> None:
        with self.writing():
            self._check_not_frozen()
            for id in images:
                self._query("DELETE FROM appearances WHERE id = ?", id)
                self._query("DELETE FROM images WHERE id = ?", id)

    def add_hours(self, image: int, hours: set[int]) -> None:
        """Notes that an image's light was seen at these hours of the day."""
        if not hours <= (known := set(self.hours(image))):
            with self.writing():
                self._check_not_frozen()
                self._query(
                    "UPDATE appearances SET hours = ? WHERE id = ?", json.dumps(sorted(known | hours)), image
                )

    def add_change(
        self, kind: ChangeKind, pose: Pose, corner: tuple[int, int], picture: np.ndarray
    ) -> Change:
        """`picture` is RGBA, and lies at `corner` in the image of a camera at this pose."""
        packed = _png(cv2.cvtColor(picture, cv2.COLOR_RGBA2BGRA))
        place = (
            json.dumps(np.append(pose.rotation, pose.position).tolist()),
            pose.zoom,
            json.dumps([*corner, *picture.shape[1::-1]]),
        )
        with self.writing():
            self._check_not_frozen()
            newest_image = self._query("SELECT coalesce(max(id), 0) FROM images")[0][0]
            row = kind, time.time(), newest_image, *place, False, zlib.crc32(packed), packed
            self._query("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)
            *older, newest = self.changes()
            # What nobody asked for goes first. If it is still there, it is absorbed again.
            older.sort(key=lambda change: change.kind == "accepted")
            self.remove_changes(change.id for change in older[: max(len(older) + 1 - MAX_CHANGES, 0)])
        return newest

    def remove_changes(self, ids: Iterable[int]) -> None:
        with self.writing():
            self._check_not_frozen()
            self._database.executemany("DELETE FROM changes WHERE id = ?", zip(ids))

    def mark_undone(self, change: int) -> None:
        with self.writing():
            self._check_not_frozen()
            self._query("UPDATE changes SET undone = 1 WHERE id = ?", change)

    def freeze(self, frozen: bool = True) -> None:
        """A frozen store's views do not change. Its activity map still does."""
        with self.writing():
            store_format.write_meta(self._database, "frozen", frozen)

    def records(self) -> list[Record]:
        with self.reading():
            rows = self._query(
                "SELECT id, view, joints, rotation, homed, taken, zoom, learnt, hours "
                f"FROM images JOIN {self._appearances} USING (id) ORDER BY view, id"
            )
            return [
                Record(
                    *(id, view, parse(joints, "joints"), parse(rotation, "rotation"), bool(homed), taken),
                    *(zoom, bool(learnt), tuple(parse(hours, "hours"))),
                )
                for id, view, joints, rotation, homed, taken, zoom, learnt, hours in rows
            ]

    def changes(self) -> list[Change]:
        """The oldest first."""
        with self.reading():
            rows = (
                self._query(f"SELECT {CHANGE_COLUMNS} FROM changes ORDER BY id") if self._is_current else []
            )
            return [
                Change(
                    *(id, kind, made, newest_image, tuple(parse(pose, "pose")), zoom),
                    *(tuple(parse(box, "box")), bool(undone)),
                )
                for id, kind, made, newest_image, pose, zoom, box, undone in rows
            ]

    def change_picture(self, id: int) -> np.ndarray:
        return cv2.cvtColor(
            self._picture("SELECT picture FROM changes WHERE id = ?", id), cv2.COLOR_BGRA2RGBA
        )

    def spread(self, id: int) -> np.ndarray | None:
        with self.reading():
            packed = self._query(f"SELECT spread FROM {self._appearances} WHERE id = ?", id)[0][0]
            return _unpack(packed, "<f2", self._spread_shape).astype(np.float32) if packed else None

    def hours(self, image: int) -> list[int]:
        with self.reading():
            return parse(
                self._query(f"SELECT hours FROM {self._appearances} WHERE id = ?", image)[0][0], "hours"
            )

    def view_of(self, image: int) -> int:
        return self._query("SELECT view FROM images WHERE id = ?", image)[0][0]

    def image(self, id: int) -> np.ndarray:
        return cv2.cvtColor(self._picture("SELECT image FROM images WHERE id = ?", id), cv2.COLOR_BGR2RGB)

    def preview(self, id: int) -> np.ndarray:
        """Small, grey and free of distortion."""
        return self._picture("SELECT preview FROM images WHERE id = ?", id)

    def activity(self) -> np.ndarray:
        """Seconds looked and seconds of foreground, for each degree of elevation and azimuth."""
        with self.reading():
            rows = self._query("SELECT seconds FROM activity")
            return _unpack(rows[0][0], "<f8", ACTIVITY_SHAPE).copy() if rows else np.zeros(ACTIVITY_SHAPE)

    def hourly_activity(self) -> np.ndarray:
        """The same for each hour of the day, on a coarser map."""
        with self.reading():
            rows = self._query("SELECT seconds FROM hourly_activity") if self._is_current else []
            return _unpack(rows[0][0], "<f4", HOURLY_SHAPE).astype(float) if rows else np.zeros(HOURLY_SHAPE)

    def save_activity(self, seconds: np.ndarray, hourly: np.ndarray | None = None) -> None:
        with self.writing():
            self._query("REPLACE INTO activity VALUES (1, ?)", _pack(seconds, "<f8"))
            if hourly is not None:
                self._query("REPLACE INTO hourly_activity VALUES (1, ?)", _pack(hourly, "<f4"))

    @property
    def _is_current(self) -> bool:
        """A store of format 1 stays so until its first write."""
        return store_format.version(self._database) > 1

    @property
    def _appearances(self) -> str:
        return "appearances" if self._is_current else f"({FORMAT_1_APPEARANCES})"

    @property
    def _spread_shape(self) -> tuple[int, int, int]:
        return self.cameras.cells.height, self.cameras.cells.width, 6

    def _check_not_frozen(self) -> None:
        if self.frozen:
            raise StoreError(f"{self.path} is frozen")

    def _load(self) -> None:
        with self.reading():
            camera, head = self._meta("camera"), self._meta("head")
            try:
                self.camera = Camera(**camera)
                self.head: Head | None = head and Head.from_urdf(Profile.parse(head["profile"]), head["urdf"])
            except (LookupError, TypeError, ValueError) as error:
                raise Damage(f"its camera or head cannot be read: {error}") from None
            self.activity()
        self.cameras = DownscaledCameras(self.camera)

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self.reading():
            return self._database.execute(statement, values).fetchall()

    def _meta(self, key: str) -> Any:
        with self.reading():
            return store_format.read_meta(self._database, key)

    def _picture(self, statement: str, id: int) -> np.ndarray:
        rows = self._query(statement, id)
        picture = cv2.imdecode(np.frombuffer(rows[0][0], np.uint8), cv2.IMREAD_UNCHANGED) if rows else None
        if picture is None:
            raise StoreError(f"{self.path} has no readable image {id}")
        return picture


def _pack(values: np.ndarray, kind: str) -> bytes:
    return zlib.compress(values.astype(kind).tobytes(), 1)


def _unpack(packed: bytes, kind: str, shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(zlib.decompress(packed), kind).reshape(shape)


def _png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()
