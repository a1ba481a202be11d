"""A store's SQLite file: its transactions, and what can happen to it while it is open."""

import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from persistent_bg.memory import store_format
from persistent_bg.memory.store_format import APPLICATION_ID, FORMAT_VERSION, Damage

LOCK_WAIT = 20.0  # seconds


class StoreError(OSError):
    """The store cannot be opened, read or written. The message names the file and the cause."""


class StoreFile:
    def __init__(self, path: Path, writable: bool) -> None:
        self.path, self.writable = path, writable
        self.identity = self.fingerprint = ""
        self._seen = self._status()  # the file's inode, size and time at the last transaction
        self._is_writing = False
        with self.errors():
            # Even a reader asks for write access, to roll back the journal that a killed writer left.
            uri = f"{path.resolve().as_uri()}?mode=rw"
            self.database = sqlite3.connect(
                uri, uri=True, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False
            )
        try:
            with self.errors():
                self.database.execute("PRAGMA synchronous = EXTRA")
                self.database.execute(f"PRAGMA query_only = {not writable}")
        except StoreError:
            self.database.close()
            raise

    def initialise(self, meta: dict[str, object]) -> None:
        with self._transaction("IMMEDIATE"):
            store_format.create(self.database, meta)

    def verify(self) -> None:
        """Reads the whole file, and notes which store it is."""
        database = self.database
        with self._transaction("DEFERRED"):
            if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise StoreError(f"{self.path} is not a head_vision store")
            if (version := store_format.version(database)) > FORMAT_VERSION:
                raise StoreError(
                    f"{self.path} has format {version}, newer than this head_vision's {FORMAT_VERSION}; "
                    "upgrade head_vision"
                )
            store_format.check_everything(database)
            self.identity, self.fingerprint = (
                store_format.identity(database),
                store_format.fingerprint(database),
            )

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._following("DEFERRED"):
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        if not self.writable:
            raise StoreError(f"{self.path} is open read-only; open it with writable=True")
        if self._is_writing:
            yield
            return
        self._is_writing, database = True, self.database
        try:
            with self._following("IMMEDIATE"):
                store_format.check_seal(database)  # or the new seal would vouch for damage
                store_format.migrate(database)
                yield
                store_format.write_meta(
                    database, "revision", store_format.read_meta(database, "revision") + 1
                )
                store_format.seal(database)
                self.fingerprint = store_format.fingerprint(database)
        finally:
            self._is_writing = False

    def copy_to(self, path: Path) -> None:
        with self.reading(), closing(sqlite3.connect(path)) as copy:
            self.database.backup(copy)

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (Damage, zlib.error, UnicodeDecodeError) as error:
            raise StoreError(f"{self.path} is damaged: {error}") from None
        except sqlite3.Error as error:
            verdicts = {"SQLITE_NOTADB": "is not a head_vision store", "SQLITE_CORRUPT": "is damaged"}
            verdict = verdicts.get(getattr(error, "sqlite_errorname", ""), "cannot be used")
            raise StoreError(f"{self.path} {verdict}: {error}") from None

    @contextmanager
    def _following(self, kind: str) -> Iterator[None]:
        """A transaction on the store that was opened, as other processes have left it."""
        if self.database.in_transaction:
            with self.errors():
                yield
            return
        status = self._status() or self._seen  # a file that was only removed can still be read
        replaced = StoreError(f"{self.path} was replaced by another store; open it again")
        if status[:1] != self._seen[:1]:
            raise replaced
        if status != self._seen:  # SQLite would trust its cache after a copy with as many writes
            with self.errors():
                self.database.execute("PRAGMA shrink_memory")
        with self._transaction(kind):
            if (
                fingerprint := store_format.fingerprint(self.database)
            ) != self.fingerprint or status != self._seen:
                if store_format.identity(self.database) != self.identity:
                    raise replaced
                store_format.check_seal(self.database)
                self.fingerprint, self._seen = fingerprint, status
            yield

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[None]:
        with self.errors():
            self.database.execute(f"BEGIN {kind}")
            with self.database:
                yield

    def _status(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns


def set_aside(path: Path) -> Path:
    """Gives a store another name beside its own, to make room for a new one. Returns that name."""
    stem = f"{path.stem}.before-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (path.with_stem(f"{stem}-{number}" if number else stem) for number in count())
    kept = next(name for name in names if not name.exists())
    path.rename(kept)
    with suppress(FileNotFoundError):
        Path(f"{path}-journal").rename(f"{kept}-journal")
    return kept
