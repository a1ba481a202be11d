"""The room on disk: one SQLite file. docs/store.md describes the format.

Format versions:
1. Tables meta, views, images and activity.
"""

import json
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from head_core import Camera, Head
from head_core.head import Joints
from head_core.images import check_image, to_grey, to_rgb
from head_core.profile import Profile
from persistent_bg.lens import Lens

FORMAT_VERSION = 1
APPLICATION_ID = b"HVbg"
MAX_VIEWS = 10_000
SCHEMA = (
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE views (id INTEGER PRIMARY KEY, joints TEXT NOT NULL)",
    """CREATE TABLE images (id INTEGER PRIMARY KEY AUTOINCREMENT, view INTEGER NOT NULL REFERENCES views,
        joints TEXT NOT NULL, rotation TEXT NOT NULL, homed INTEGER NOT NULL, taken REAL NOT NULL,
        checksum INTEGER NOT NULL, preview BLOB NOT NULL, image BLOB NOT NULL)""",
    "CREATE TABLE activity (id INTEGER PRIMARY KEY CHECK (id = 1), seconds BLOB NOT NULL)",
)
ACTIVITY_SHAPE = (2, 180, 360)


class StoreError(OSError):
    """The store cannot be opened, read or written. The message names the file and the cause."""


@dataclass(frozen=True)
class Record:
    """One appearance of one view."""

    id: int
    view: int
    joints: dict[str, float]
    rotation: list[float] | None  # row-major, if measured from the images instead of given by the joints
    homed: bool
    taken: float


class BackgroundStore:
    """Views of a room, keyed by the head's joints. Use `create` or `open`."""

    def __init__(self, path: Path, writable: bool) -> None:
        self.path, self.writable = path, writable
        with self._errors():
            # Even a reader needs write access, to roll back the journal that a killed writer left.
            uri = f"{path.resolve().as_uri()}?mode=rw"
            self._db = sqlite3.connect(
                uri, uri=True, timeout=20, isolation_level=None, check_same_thread=False
            )
            self._db.execute("PRAGMA synchronous = EXTRA")
            self._db.execute(f"PRAGMA query_only = {not writable}")

    @classmethod
    def create(cls, path: str | PathLike[str], camera: Camera, head: Head | None = None) -> Self:
        """A new, empty store for the left camera of the head's widest rig. It never overwrites."""
        path = Path(path)
        try:
            path.touch(exist_ok=False)
        except OSError as error:
            raise StoreError(f"cannot create the store {path}: {error.strerror}") from None
        store = cls(path, writable=True)
        described = head and {"profile": head.profile.model_dump(), "urdf": head.urdf}
        meta = {
            "camera": asdict(camera),
            "head": described if head and head.urdf else None,
            "revision": 0,
            "frozen": False,
        }
        try:
            with store._transaction("IMMEDIATE"):
                store._db.execute(f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}")
                store._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                for statement in SCHEMA:
                    store._db.execute(statement)
                store._db.executemany(
                    "INSERT INTO meta VALUES (?, ?)", [(key, json.dumps(meta[key])) for key in meta]
                )
        except StoreError:
            store.close()
            path.unlink()
            raise
        store._load()
        return store

    @classmethod
    def open(cls, path: str | PathLike[str], writable: bool = False, *, camera: Camera | None = None) -> Self:
        """Checks the whole file, and that it is of this camera if one is given."""
        path = Path(path)
        if not path.is_file():
            raise StoreError(f"there is no store at {path}")
        store = cls(path, writable)
        try:
            with store.reading():
                store._verify()
                store._load()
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
        self._db.close()

    def __len__(self) -> int:
        return self._query("SELECT count(*) FROM views")[0][0]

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

    def check_camera(self, camera: Camera) -> None:
        ours = self.camera
        corners = np.array([(0, 0), (ours.width - 1, ours.height - 1)])
        # A new calibration of the same camera moves its rays a little.
        if camera.size != ours.size or np.abs(camera.rays(corners) - ours.rays(corners)).max() > 0.01:
            taught, given = (
                f"{c.width}×{c.height}, f = {c.fx:.0f}, centre ({c.cx:.0f}, {c.cy:.0f})"
                for c in (ours, camera)
            )
            raise StoreError(
                f"{self.path} was taught with another camera or lens ({taught}) than this one ({given})"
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
    ) -> int:
        """Stores a new view or, with `view`, another appearance of one, in place of the image `replacing`.

        Returns the image's id once it is on disk. `homed` says that the angles are from homed encoders.
        `rotation` is the camera's, if it was measured more exactly than the joints give it.
        """
        image = to_rgb(check_image(image, "image", self.camera.size))
        head = self.head or Head.pan_tilt()
        head.pose(head.rig().left, joints)
        angles = json.dumps({name: float(joints[name]) for name in head.carriers})
        preview = _png(self.lens.straighten(to_grey(image)))
        picture = _png(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        measured = json.dumps(None if rotation is None else np.ravel(rotation).tolist())
        with self._writing():
            if self.frozen:
                raise StoreError(f"{self.path} is frozen")
            if view is None:
                if len(self) >= MAX_VIEWS:
                    raise StoreError(f"{self.path} holds the limit of {MAX_VIEWS} views")
                view = self._db.execute("INSERT INTO views VALUES (NULL, ?)", (angles,)).lastrowid
            self._db.execute("DELETE FROM images WHERE id = ?", (replacing,))
            checksum = _checksum(angles, measured, preview, picture)
            row = view, angles, measured, homed, time.time(), checksum, preview, picture
            added = self._db.execute("INSERT INTO images VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        return added.lastrowid or 0

    def freeze(self, frozen: bool = True) -> None:
        """A frozen store's views do not change. Its activity map still does."""
        with self._writing():
            self._db.execute("UPDATE meta SET value = ? WHERE key = 'frozen'", (json.dumps(frozen),))

    def records(self) -> list[Record]:
        rows = self._query("SELECT id, view, joints, rotation, homed, taken FROM images ORDER BY view, id")
        return [
            Record(id, view, json.loads(joints), json.loads(turn), bool(homed), taken)
            for id, view, joints, turn, homed, taken in rows
        ]

    def taught_joints(self, view: int) -> dict[str, float]:
        """Where a view was first taken."""
        return json.loads(self._query("SELECT joints FROM views WHERE id = ?", view)[0][0])

    def image(self, id: int) -> np.ndarray:
        return cv2.cvtColor(self._picture("SELECT image FROM images WHERE id = ?", id), cv2.COLOR_BGR2RGB)

    def preview(self, id: int) -> np.ndarray:
        """Small, grey and free of distortion."""
        return self._picture("SELECT preview FROM images WHERE id = ?", id)

    def activity(self) -> np.ndarray:
        """Seconds looked and seconds of foreground, for each degree of elevation and azimuth."""
        rows = self._query("SELECT seconds FROM activity")
        with self._errors():
            return (
                np.frombuffer(zlib.decompress(rows[0][0]), "<f8").reshape(ACTIVITY_SHAPE).copy()
                if rows
                else np.zeros(ACTIVITY_SHAPE)
            )

    def save_activity(self, seconds: np.ndarray) -> None:
        packed = zlib.compress(seconds.astype("<f8").tobytes(), 1)
        with self._writing():
            self._db.execute("REPLACE INTO activity VALUES (1, ?)", (packed,))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """All reads inside see one revision."""
        with self._transaction("DEFERRED"):
            yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if not self.writable:
            raise StoreError(f"{self.path} is open read-only; open it with writable=True")
        with self._transaction("IMMEDIATE"):
            yield
            self._db.execute("UPDATE meta SET value = value + 1 WHERE key = 'revision'")

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[None]:
        with self._errors():
            if self._db.in_transaction:
                yield
                return
            self._db.execute(f"BEGIN {kind}")
            with self._db:
                yield

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, zlib.error) as error:
            code = getattr(
                error, "sqlite_errorname", "SQLITE_CORRUPT" if isinstance(error, zlib.error) else ""
            )
            verdict = {"SQLITE_NOTADB": "is not a head_vision store", "SQLITE_CORRUPT": "is damaged"}.get(
                code, "cannot be used"
            )
            raise StoreError(f"{self.path} {verdict}: {error}") from None

    def _verify(self) -> None:
        if self._query("PRAGMA application_id")[0][0] != int.from_bytes(APPLICATION_ID):
            raise StoreError(f"{self.path} is not a head_vision store")
        if (version := self._query("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}, newer than this head_vision's {FORMAT_VERSION}; "
                "upgrade head_vision"
            )
        if (fault := self._query("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise StoreError(f"{self.path} is damaged: {fault}")
        for id, checksum, *parts in self._db.execute(
            "SELECT id, checksum, joints, rotation, preview, image FROM images"
        ):
            if checksum != _checksum(*parts):
                raise StoreError(f"{self.path} is damaged: image {id} fails its checksum")
        self.activity()

    def _load(self) -> None:
        try:
            self.camera, head = Camera(**self._meta("camera")), self._meta("head")
            self.head: Head | None = head and Head.from_urdf(Profile.parse(head["profile"]), head["urdf"])
        except (LookupError, TypeError, ValueError) as error:
            raise StoreError(f"{self.path} is damaged: its camera or head cannot be read: {error}") from None
        self.lens = Lens(self.camera)

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._errors():
            return self._db.execute(statement, values).fetchall()

    def _meta(self, key: str) -> Any:
        return json.loads(self._query("SELECT value FROM meta WHERE key = ?", key)[0][0])

    def _picture(self, statement: str, id: int) -> np.ndarray:
        rows = self._query(statement, id)
        picture = cv2.imdecode(np.frombuffer(rows[0][0], np.uint8), cv2.IMREAD_UNCHANGED) if rows else None
        if picture is None:
            raise StoreError(f"{self.path} has no readable image {id}")
        return picture


def _png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()


def _checksum(joints: str, rotation: str, preview: bytes, image: bytes) -> int:
    return zlib.crc32(image, zlib.crc32(preview, zlib.crc32(f"{joints}{rotation}".encode())))
