"""What the stages that use the store share."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from head_core import Camera, InputError
from head_core.settings import setting
from head_vision.runtime.frame_stage import Frame, FrameSettings, FrameStage, Waiting
from head_vision.runtime.stage import Port
from head_vision.runtime.topics import CAMERA_INFO, IMAGE_RAW, Topic
from persistent_bg import BackgroundStore
from persistent_bg.memory.store_file import StoreError

RETRY_AFTER = 1.0  # seconds between two tries at a store that was refused


class StoreSettings(FrameSettings):
    store: str = setting("~/.ros/head_vision/room.db", "The store's file.")


M = TypeVar("M", bound=StoreSettings)


class StoreStage(FrameStage[M]):
    writes = False

    def __init__(self, settings: M, port: Port, synchronized: Sequence[Topic]) -> None:
        super().__init__(settings, port, synchronized, [CAMERA_INFO])
        self.path = Path(settings.store).expanduser()
        self._store: BackgroundStore | None = None
        self._refused = -RETRY_AFTER, ""  # when and why
        self._checked: Camera | None = None

    def opened(self, store: BackgroundStore) -> None:
        """Builds what works on a store. Also called when the settings change."""
        raise NotImplementedError

    def warm(self) -> None:
        if self.path.is_file():
            try:
                self._open()
            except (StoreError, InputError):
                return  # the first frame reports it

    def reset(self) -> None:
        if self._store is not None:
            self.opened(self._store)

    def close(self) -> None:
        if self._store is not None:
            self._store.close()
        self._store = self._checked = None

    def store(self) -> BackgroundStore:
        """Opened when the file appears or is replaced, and checked against the camera and the head."""
        if not self.path.is_file():
            raise Waiting(f"there is no store at {self.path} yet; teach the room")
        store = self._open()
        camera = self.camera(IMAGE_RAW, CAMERA_INFO)
        if camera != self._checked:
            store.check_camera(camera)
            if self.head:
                store.check_head(self.head)
            self._checked = camera
        return store

    def known_joints(self, frame: Frame) -> dict[str, float]:
        """The frame's joints, once all are there that carry the camera and that vision does not solve."""
        head = self.store().head
        for name in head.carriers if head else ():
            if head and name not in frame.joints and name not in head.profile.solved:
                raise Waiting(
                    f"head/joint_states has no {name} at the image's stamp, and vision cannot solve it"
                )
        return frame.joints

    def _open(self) -> BackgroundStore:
        if self._store is not None:
            try:
                with self._store.reading():
                    return self._store
            except StoreError:  # the file is no longer the store that was opened
                StoreStage.close(self)
        when, why = self._refused
        if why and self.port.now() - when < RETRY_AFTER:
            raise StoreError(why)
        with ExitStack() as on_failure:
            try:
                store = on_failure.enter_context(BackgroundStore.open(self.path, self.writes))
                self.opened(store)
            except (StoreError, InputError) as error:
                self._refused = self.port.now(), str(error)
                raise
            on_failure.pop_all()
        self._store = store
        self.needs_joints = bool(store.head and set(store.head.carriers) - set(store.head.profile.solved))
        return store
