"""Reads ROS 1 and ROS 2 bags, file by file.

A bag's metadata.yaml is not used: it is often missing, old or wrong. Nor are its message definitions,
since only standard types and ours are read.
"""

import shutil
import sqlite3
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar

import zstandard
from mcap import records
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from head_core.errors import InputError
from head_vision.bags.typestore import typestore
from head_vision.files import natural_order
from head_vision.runtime.messages import BY_ROS_TYPE, Message, adopt

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
Raw = tuple[str, str, int, bytes]  # topic, type, time of arrival, data
T = TypeVar("T")


class _Damage(Exception):
    """A library could not read a part of the bag."""


@contextmanager
def _library_call() -> Iterator[None]:
    """The readers raise all kinds of errors on broken bytes. Keep our own code out of this block, or its
    defects would pass for damage."""
    try:
        yield
    except Exception as error:
        raise _Damage(str(error) or "it ends early") from error


def _from_library(items: Iterable[T]) -> Iterator[T]:
    with _library_call():
        yield from items


DAMAGE = (_Damage, sqlite3.DatabaseError)


@dataclass(frozen=True)
class TopicInfo:
    type: str
    count: int


def parts_of(path: Path) -> list[Path]:
    """The storage files of a bag, in order; none if the path is no bag."""
    folder = path.parent if path.name == "metadata.yaml" else path
    files = [
        each
        for each in (folder.iterdir() if folder.is_dir() else [path])
        if _kind(each) in (".mcap", ".db3", ".bag")
    ]
    # A recorder that was killed while compressing leaves both forms of a part.
    return natural_order(
        [each for each in files if not (each.suffix == ".zstd" and each.with_suffix("") in files)]
    )


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".zstd").removesuffix(".active")).suffix


class Recording(ABC):
    """Messages by topic."""

    topics: dict[str, TopicInfo]
    notes: dict[str, None]  # what was damaged, once each
    has_own_stamps = True

    @abstractmethod
    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, time of arrival and message, as they were recorded."""

    def topics_of(self, *kinds: type[Message]) -> list[str]:
        """Those that hold messages of these types."""
        types = [kind.ros_type for kind in kinds]
        return [name for name, topic in self.topics.items() if topic.type in types and topic.count]

    def openings(self, topics: Collection[str], count: int) -> dict[str, list[Any]]:
        """The first messages of each topic that has any."""
        found: dict[str, list[Any]] = {}
        waiting = {topic for topic in topics if self.topics[topic].count}
        for topic, _, message in self.messages(waiting.copy()):
            if topic in waiting:
                found.setdefault(topic, []).append(message)
                if len(found[topic]) == min(count, self.topics[topic].count):
                    waiting.remove(topic)
            if not waiting:
                break
        return found


class Bag(Recording):
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        self.path, self.notes = path, dict[str, None]()
        self._scratch = TemporaryDirectory()
        self._parts = [(part.name, self._readable(part)) for part in parts_of(path)]
        if not self._parts:
            raise InputError(f"{path} is not a bag: it has no .mcap, .db3 or .bag file")
        counts: Counter[tuple[str, str]] = Counter()
        for name, part in self._parts:
            counts.update(self._count(name, part))
        self.topics = {topic: TopicInfo(kind, count) for (topic, kind), count in sorted(counts.items())}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        for name, part in self._parts if topics else ():
            decode = (
                get_typestore(Stores.ROS1_NOETIC).deserialize_ros1
                if _kind(part) == ".bag"
                else typestore().deserialize_cdr
            )
            for topic, kind, time, data in self._read(name, part, topics):
                try:
                    with _library_call():
                        if data[:4] == ZSTD_MAGIC:
                            data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                        message = decode(data, kind)
                except _Damage:
                    self.notes[f"some messages on {topic} cannot be decoded as {kind}"] = None
                else:
                    yield topic, time, adopt(BY_ROS_TYPE[kind], message)

    def _readable(self, part: Path) -> Path:
        """The part itself, or a copy if reading needs to unpack or to change it."""
        copy = Path(self._scratch.name, part.name.removesuffix(".zstd"))
        journals = [
            each for ending in ("-wal", "-journal") if (each := part.with_name(part.name + ending)).exists()
        ]
        if part.suffix == ".zstd":
            with part.open("rb") as source, copy.open("wb") as target:
                try:
                    zstandard.ZstdDecompressor().copy_stream(source, target)
                except zstandard.ZstdError as error:
                    self.notes[f"{part.name} cannot be unpacked whole: {error}"] = None
        elif journals:
            for each in (part, *journals):
                shutil.copyfile(each, copy.with_name(each.name))
        return copy if copy.exists() else part

    def _count(self, name: str, part: Path) -> Counter[tuple[str, str]]:
        """From the part's index or, if that is lost, by reading it through."""
        try:
            if _kind(part) == ".bag":
                with closing(_open_ros1(part)) as reader:
                    return Counter(
                        {(topic, info.msgtype or ""): info.msgcount for topic, info in reader.topics.items()}
                    )
            if _kind(part) == ".db3":
                with closing(self._database(part)) as database:
                    query = (
                        "SELECT name, type, count(messages.id) FROM topics LEFT JOIN messages ON "
                        "topic_id = topics.id GROUP BY topics.id"
                    )
                    return Counter(
                        {(topic, _full(kind)): count for topic, kind, count in database.execute(query)}
                    )
            with part.open("rb") as file, _library_call():
                summary = SeekingReader(file).get_summary()
            if summary and summary.statistics and summary.channels:
                counts = summary.statistics.channel_message_counts
                kinds = {id: _full(schema.name) for id, schema in summary.schemas.items()}
                return Counter(
                    {
                        (c.topic, kinds.get(c.schema_id, "")): counts.get(c.id, 0)
                        for c in summary.channels.values()
                    }
                )
        except DAMAGE:
            pass
        return Counter((topic, kind) for topic, kind, *_ in self._read(name, part, None))

    def _read(self, name: str, part: Path, topics: Collection[str] | None) -> Iterator[Raw]:
        read = {".bag": _read_ros1, ".db3": self._read_sqlite, ".mcap": _read_mcap}[_kind(part)]
        try:
            yield from read(part, topics)
        except DAMAGE as error:
            self.notes[f"{name} is cut off or damaged, and was read as far as it goes ({error})"] = None

    def _database(self, part: Path) -> sqlite3.Connection:
        ours = part.is_relative_to(self._scratch.name)
        database = sqlite3.connect(
            f"{part.resolve().as_uri()}?{'mode=rw' if ours else 'immutable=1'}", uri=True
        )
        # Reads on in a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        return database

    def _read_sqlite(self, part: Path, topics: Collection[str] | None) -> Iterator[Raw]:
        with closing(self._database(part)) as database:
            known = {
                id: (name, _full(kind))
                for id, name, kind in database.execute("SELECT id, name, type FROM topics")
                if topics is None or name in topics
            }
            query = (
                "SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN "
                f"({','.join('?' * len(known))}) ORDER BY id"
            )
            for id, time, data in database.execute(query, list(known)):
                yield *known[id], time, data


def _read_mcap(part: Path, topics: Collection[str] | None) -> Iterator[Raw]:
    schemas, channels = {0: ""}, {}
    with part.open("rb") as file:
        for record in _from_library(
            StreamReader(file, record_size_limit=max(part.stat().st_size, 1)).records
        ):
            if isinstance(record, records.Schema):
                schemas[record.id] = _full(record.name)
            elif isinstance(record, records.Channel):
                channels[record.id] = record.topic, schemas.get(record.schema_id, "")
            elif isinstance(record, records.Message):
                if record.channel_id not in channels:
                    raise _Damage("a message belongs to no channel")
                if topics is None or channels[record.channel_id][0] in topics:
                    yield *channels[record.channel_id], record.log_time, record.data


def _open_ros1(part: Path) -> rosbag1.Reader:
    with _library_call():
        reader = rosbag1.Reader(part)
        reader.open()
    return reader


def _read_ros1(part: Path, topics: Collection[str] | None) -> Iterator[Raw]:
    with closing(_open_ros1(part)) as reader:
        chosen = [
            connection for connection in reader.connections if topics is None or connection.topic in topics
        ]
        for connection, time, data in _from_library(reader.messages(chosen)) if chosen else ():
            yield connection.topic, connection.msgtype, time, bytes(data)


def _full(kind: str) -> str:
    """The oldest bags leave out the "msg"."""
    return kind.replace("/", "/msg/") if kind.count("/") == 1 else kind
