"""The room on disk: its views, its activity map, and the camera and head that they belong to."""

import json
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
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
from persistent_bg.memory import store_format
from persistent_bg.memory.compatibility import camera_difference, head_difference
from persistent_bg.memory.downscaled_cameras import DownscaledCameras
from persistent_bg.memory.store_file import StoreError, StoreFile, set_aside
from persistent_bg.memory.store_format import IMAGE_COLUMNS, Damage, parse

MAX_VIEWS = 10_000
UNDO_DEPTH = 5  # edits
ACTIVITY_SHAPE = (2, 180, 360)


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

    def __init__(self, file: StoreFile) -> None:
        self._file, self._database = file, file.database
        self.path, self.writable = file.path, file.writable
        self._edit: tuple[int, list[int]] | None = None  # the one being made, and the views that it changed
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
    ) -> int:
        """Stores a new view or, with `view`, another appearance of one, in place of the image `replacing`.

        Returns the image's id once it is on disk. `homed` says that the angles are from homed encoders.
        `rotation` is the camera's, if it was measured more exactly than the joints give it.
        """
        image = to_rgb(check_image(image, "image", self.camera.size))
        head = self.head or Head.pan_tilt()
        head.pose(head.rig().left, joints)
        angles = json.dumps({name: float(joints[name]) for name in head.carriers})
        preview = _png(self.cameras.straighten(to_grey(image)))
        picture = _png(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        measured = json.dumps(None if rotation is None else np.ravel(rotation).tolist())
        with self.writing():
            self._check_not_frozen()
            if view is None:
                if len(self) >= MAX_VIEWS:
                    raise StoreError(f"{self.path} holds the limit of {MAX_VIEWS} views")
                view = self._database.execute("INSERT INTO views VALUES (NULL, ?)", (angles,)).lastrowid or 0
            self._keep_for_undo(view)
            self._query("DELETE FROM images WHERE id = ?", replacing)
            checksum = store_format.image_checksum(angles, measured, preview, picture)
            row = view, angles, measured, homed, time.time(), checksum, preview, picture
            added = self._database.execute("INSERT INTO images VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        return added.lastrowid or 0

    @contextmanager
    def editing(self, name: str) -> Iterator[None]:
        """The views that are changed inside change in one transaction, which `undo` takes back."""
        with self.writing():
            id = self._query("SELECT coalesce(max(id), 0) + 1 FROM edits")[0][0]
            self._query("DELETE FROM former_images WHERE edit <= ?", id - UNDO_DEPTH)
            self._query("DELETE FROM edits WHERE id <= ?", id - UNDO_DEPTH)
            self._edit = id, (views := list[int]())
            try:
                yield
            finally:
                self._edit = None
            self._query("INSERT INTO edits VALUES (?, ?, ?, ?)", id, name, time.time(), json.dumps(views))

    def undo(self) -> str:
        """Puts the views of the last edit back as they were before it. Returns what was undone."""
        with self.writing():
            self._check_not_frozen()
            if not (last := self._query("SELECT id, name, made, views FROM edits ORDER BY id DESC LIMIT 1")):
                raise StoreError(f"{self.path} has nothing to undo")
            id, name, made, views = last[0]
            self._database.executemany("DELETE FROM images WHERE view = ?", zip(json.loads(views)))
            self._query(f"INSERT INTO images SELECT {IMAGE_COLUMNS} FROM former_images WHERE edit = ?", id)
            self._query("DELETE FROM views WHERE id NOT IN (SELECT view FROM images)")
            self._query("DELETE FROM former_images WHERE edit = ?", id)
            self._query("DELETE FROM edits WHERE id = ?", id)
        return f"the {name} of {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(made))}"

    def freeze(self, frozen: bool = True) -> None:
        """A frozen store's views do not change. Its activity map still does."""
        with self.writing():
            store_format.write_meta(self._database, "frozen", frozen)

    def records(self) -> list[Record]:
        with self.reading():
            rows = self._query(
                "SELECT id, view, joints, rotation, homed, taken FROM images ORDER BY view, id"
            )
            return [
                Record(id, view, parse(joints, "joints"), parse(rotation, "rotation"), bool(homed), taken)
                for id, view, joints, rotation, homed, taken in rows
            ]

    def taught_joints(self, view: int) -> dict[str, float]:
        """Where a view was first taken."""
        with self.reading():
            return parse(self._query("SELECT joints FROM views WHERE id = ?", view)[0][0], "joints")

    def image(self, id: int) -> np.ndarray:
        return cv2.cvtColor(self._picture("SELECT image FROM images WHERE id = ?", id), cv2.COLOR_BGR2RGB)

    def preview(self, id: int) -> np.ndarray:
        """Small, grey and free of distortion."""
        return self._picture("SELECT preview FROM images WHERE id = ?", id)

    def activity(self) -> np.ndarray:
        """Seconds looked and seconds of foreground, for each degree of elevation and azimuth."""
        with self.reading():
            if not (rows := self._query("SELECT seconds FROM activity")):
                return np.zeros(ACTIVITY_SHAPE)
            return np.frombuffer(zlib.decompress(rows[0][0]), "<f8").reshape(ACTIVITY_SHAPE).copy()

    def save_activity(self, seconds: np.ndarray) -> None:
        packed = zlib.compress(seconds.astype("<f8").tobytes(), 1)
        with self.writing():
            self._query("REPLACE INTO activity VALUES (1, ?)", packed)

    def _check_not_frozen(self) -> None:
        if self.frozen:
            raise StoreError(f"{self.path} is frozen")

    def _keep_for_undo(self, view: int) -> None:
        if self._edit and view not in self._edit[1]:
            id, views = self._edit
            views.append(view)
            self._query(
                f"INSERT INTO former_images SELECT ?, {IMAGE_COLUMNS} FROM images WHERE view = ?", id, view
            )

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


def _png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", image)[1].tobytes()
