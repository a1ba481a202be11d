"""The tables of a store, their checksums, and the migration between formats. docs/store.md describes them.

Format versions:
1. Tables meta, views, images and activity, with a checksum for each image.
2. Adds an identity, a seal over everything else, and the tables appearances, changes and hourly_activity.
"""

import hashlib
import json
import sqlite3
import uuid
import zlib
from typing import Any

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"HVbg")
FORMAT_1 = (
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE views (id INTEGER PRIMARY KEY, joints TEXT NOT NULL)",
    """CREATE TABLE images (id INTEGER PRIMARY KEY AUTOINCREMENT, view INTEGER NOT NULL REFERENCES views,
        joints TEXT NOT NULL, rotation TEXT NOT NULL, homed INTEGER NOT NULL, taken REAL NOT NULL,
        checksum INTEGER NOT NULL, preview BLOB NOT NULL, image BLOB NOT NULL)""",
    "CREATE TABLE activity (id INTEGER PRIMARY KEY CHECK (id = 1), seconds BLOB NOT NULL)",
)
ADDED_IN_FORMAT_2 = (
    """CREATE TABLE appearances (id INTEGER PRIMARY KEY REFERENCES images, zoom REAL NOT NULL,
        learnt INTEGER NOT NULL, hours TEXT NOT NULL, checksum INTEGER NOT NULL, spread BLOB NOT NULL)""",
    """CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, made REAL NOT NULL,
        newest_image INTEGER NOT NULL, pose TEXT NOT NULL, zoom REAL NOT NULL, box TEXT NOT NULL,
        undone INTEGER NOT NULL, checksum INTEGER NOT NULL, picture BLOB NOT NULL)""",
    "CREATE TABLE hourly_activity (id INTEGER PRIMARY KEY CHECK (id = 1), seconds BLOB NOT NULL)",
)
# Format 1 has no such table. Its first image of each view was taught, and the others were refreshed.
FORMAT_1_APPEARANCES = """SELECT id, 1.0 AS zoom, id NOT IN (SELECT min(id) FROM images GROUP BY view)
    AS learnt, '[]' AS hours, 0 AS checksum, x'' AS spread FROM images"""
CHANGE_COLUMNS = "id, kind, made, newest_image, pose, zoom, box, undone"
# The pictures are sealed through their checksums, so that a write need not read them all.
SEALED = (
    "SELECT sql FROM sqlite_master WHERE sql NOT NULL ORDER BY name",
    "SELECT name, seq FROM sqlite_sequence ORDER BY name",
    "SELECT key, value FROM meta WHERE key != 'seal' ORDER BY key",
    "SELECT id, joints FROM views ORDER BY id",
    "SELECT id, view, joints, rotation, homed, taken, checksum FROM images ORDER BY id",
    "SELECT id, zoom, learnt, hours, checksum FROM appearances ORDER BY id",
    f"SELECT {CHANGE_COLUMNS}, checksum FROM changes ORDER BY id",
    "SELECT id, seconds FROM hourly_activity",
    "SELECT id, seconds FROM activity",
)


class Damage(Exception):
    """The file is not as it was written."""


def create(database: sqlite3.Connection, meta: dict[str, Any]) -> None:
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    for statement in FORMAT_1:
        database.execute(statement)
    for key, value in meta.items():
        write_meta(database, key, value)
    _to_format_2(database, str(uuid.uuid4()))
    seal(database)


def migrate(database: sqlite3.Connection) -> None:
    """To the newest format, inside the transaction of a write."""
    if version(database) == 1:
        _to_format_2(database, identity(database))


def version(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


def identity(database: sqlite3.Connection) -> str:
    """The same for all copies and revisions of one store."""
    if version(database) > 1:
        return read_meta(database, "identity")
    oldest = database.execute("SELECT taken, checksum FROM images ORDER BY id LIMIT 1").fetchone()
    return str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([read_meta(database, "camera"), oldest])))


def fingerprint(database: sqlite3.Connection) -> str:
    """Changes with the content."""
    return str(read_meta(database, "seal" if version(database) > 1 else "revision"))


def read_meta(database: sqlite3.Connection, key: str) -> Any:
    row = database.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    return parse(row and row[0], key)


def write_meta(database: sqlite3.Connection, key: str, value: Any) -> None:
    database.execute("REPLACE INTO meta VALUES (?, ?)", (key, json.dumps(value)))


def parse(text: Any, what: str) -> Any:
    try:
        return json.loads(text)
    except (TypeError, ValueError):
        raise Damage(f"its {what} cannot be read") from None


def image_checksum(joints: str, rotation: str, preview: bytes, image: bytes) -> int:
    return zlib.crc32(image, zlib.crc32(preview, zlib.crc32(f"{joints}{rotation}".encode())))


def seal(database: sqlite3.Connection) -> None:
    write_meta(database, "seal", _digest(database))


def check_seal(database: sqlite3.Connection) -> None:
    if version(database) > 1 and read_meta(database, "seal") != _digest(database):
        raise Damage("its tables fail their checksum")


def check_everything(database: sqlite3.Connection) -> None:
    if version(database) < 1:
        raise Damage("it names no format")
    if (fault := database.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise Damage(fault)
    check_seal(database)
    for id, checksum, *parts in database.execute(
        "SELECT id, checksum, joints, rotation, CAST(preview AS BLOB), CAST(image AS BLOB) FROM images"
    ):
        if None in parts or checksum != image_checksum(*parts):
            raise Damage(f"image {id} fails its checksum")
    for table, column in (("appearances", "spread"), ("changes", "picture")) if version(database) > 1 else ():
        for id, checksum, data in database.execute(
            f"SELECT id, checksum, CAST({column} AS BLOB) FROM {table}"
        ):
            if data is None or checksum != zlib.crc32(data):
                raise Damage(f"{column} {id} fails its checksum")


def _to_format_2(database: sqlite3.Connection, identity: str) -> None:
    for statement in ADDED_IN_FORMAT_2:
        database.execute(statement)
    database.execute(f"INSERT INTO appearances {FORMAT_1_APPEARANCES}")
    write_meta(database, "identity", identity)
    database.execute("PRAGMA user_version = 2")


def _digest(database: sqlite3.Connection) -> str:
    digest = hashlib.sha256()
    for statement in SEALED:
        rows = database.execute(statement).fetchall()
        digest.update(json.dumps(rows, default=zlib.crc32).encode())
    return digest.hexdigest()
