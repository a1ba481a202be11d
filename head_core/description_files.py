"""Reads a robot's description as its makers ship it: a URDF, or a xacro with the packages around it."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lxml import etree

from head_core.errors import InputError

LEVELS_UP = 6  # from robots/ in a package of a repository, to the workspace's src/ and a little beyond
_XACRO_IN_USE = threading.Lock()  # it keeps its state in globals


def read_description(
    path: Path, arguments: Mapping[str, object] | None = None, package_paths: Sequence[Path] = ()
) -> str:
    """The whole robot as plain URDF. A xacro is known by its content too, whatever the file's name."""
    if not path.is_file():
        raise InputError(f"there is no robot description at {path}")
    text = _decode(path)
    code = _without_comments(text)
    if path.suffix == ".xacro" or "<xacro:" in code or ("xmlns:xacro" in code and "${" in code):
        text = _expand(path, arguments or {}, package_paths)
    return _well_formed(text, path)


def parse_xml(text: str, source: object) -> Any:
    try:
        return etree.fromstring(text.encode(), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise InputError(f"{source} is not a valid URDF: {error}") from None


def find_package(name: str, near: Path, package_paths: Sequence[Path] = ()) -> Path | None:
    """In the given folders, else among the installed packages, else in the folders around a file."""
    for folder in package_paths:
        if found := _package_in(folder, name):
            return found
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if (Path(prefix) / "share/ament_index/resource_index/packages" / name).is_file():
            return Path(prefix) / "share" / name
    around = near.resolve().parents[:-1][:LEVELS_UP]
    return next(filter(None, (_package_in(folder, name) for folder in around)), None)


def _package_in(folder: Path, name: str) -> Path | None:
    """A manifest's word outranks a folder's name."""
    for pattern in ("package.xml", "*/package.xml", "*/*/package.xml"):
        with suppress(OSError):
            for manifest in sorted(folder.glob(pattern)):
                if re.search(rf"<name>\s*{re.escape(name)}\s*</name>", manifest.read_text("latin-1")):
                    return manifest.parent
    with suppress(OSError):
        return next((each for each in (folder / name, folder) if each.name == name and each.is_dir()), None)
    return None


def _decode(path: Path) -> str:
    content = path.read_bytes()
    declared = re.match(rb"\s*<\?xml[^>]*encoding=[\"']([\w-]+)", content)
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    for each in (encoding, *([declared[1].decode()] if declared else [])):
        with suppress(UnicodeError, LookupError):
            text = content.decode(each).lstrip().replace("\r\n", "\n")
            return re.sub(r"\A(<\?xml[^>]*encoding=[\"'])(?!(?i:utf-8))[\w-]+", r"\1UTF-8", text)
    raise InputError(f"{path} is not UTF-8 text, nor in an encoding that it declares")


def _without_comments(text: str) -> str:
    """The lines keep their numbers."""
    return re.sub(r"<!--.*?-->", lambda found: "\n" * found[0].count("\n"), text, flags=re.DOTALL)


def _well_formed(text: str, path: Path) -> str:
    """ROS's own parser ignores namespaces and the rules for comments, so shipped files break both."""
    try:
        robot = parse_xml(text, path)
    except InputError:
        text = _without_comments(text)
        used = re.findall(r"<(\w+):\w", text) + re.findall(r"\s(\w+):\w+=[\"']", text)
        undeclared = sorted(set(used) - set(re.findall(r"xmlns:(\w+)", text)) - {"xml", "xmlns"})
        text = text.replace("<robot", "<robot" + "".join(f' xmlns:{n}="urn:{n}"' for n in undeclared), 1)
        robot = parse_xml(text, path)
    return re.sub(r"\sxmlns\s*=\s*(\"[^\"]*\"|'[^']*')", "", text) if None in robot.nsmap else text


def _expand(path: Path, arguments: Mapping[str, object], package_paths: Sequence[Path]) -> str:
    import xacro

    packages: dict[str, Path | None] = {}

    def find(name: str) -> str:
        """A package that only holds meshes or a simulator's settings need not be there."""
        if name not in packages:
            packages[name] = find_package(name, path, package_paths)
        return str(packages[name] or f"package://{name}")

    mappings = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in arguments.items()
    }
    try:
        with _XACRO_IN_USE, _finding_with(find):
            document = xacro.process_file(str(path.resolve()), mappings=mappings)
    except Exception as error:  # a macro can raise anything
        cause = " ".join(str(error).split())
        if missing := [name for name in packages if f"package://{name}/" in cause]:
            cause = (
                f"package {missing[0]!r} is neither installed nor near it; source its workspace, or give "
                "its folder in package_paths (--package-path)"
            )
        elif "Undefined substitution argument" in cause:
            cause += "; give it in xacro_args (--arg NAME=VALUE)"
        raise InputError(f"xacro cannot expand {path}: {cause}") from None
    return document.documentElement.toxml().replace("file://package://", "package://")


@contextmanager
def _finding_with(find: Callable[[str], str]) -> Iterator[None]:
    """xacro has no hook for $(find), and its own look-up needs ROS and an installed package."""
    from xacro import substitution_args

    original = substitution_args._eval_find
    substitution_args._eval_find = substitution_args._eval_dict["find"] = find
    try:
        yield
    finally:
        substitution_args._eval_find = substitution_args._eval_dict["find"] = original
