"""The command line and replay, as whole processes."""

import json
import shutil

from bench.common import head_vision, recording, scratch, table, tabletop
from head_vision import files
from head_vision.bags.sources import open_source


def commands(_):
    bag, store = recording(4)
    runs = {"--help": ["--help"]}
    for size in ((320, 240), (1920, 1080)):
        pair = tabletop(*size)
        paths = [scratch(f"{side}_{size[0]}.png") for side in ("left", "right")]
        for path, image in zip(paths, (pair.left, pair.right), strict=True):
            files.write_image(path, image)
        # The verged pair is shifted, so that it is an ordinary rectified one.
        files.write_image(
            paths[1],
            pair.right[:, [*range(int(-pair.geometry.offset), size[0]), *[-1] * int(-pair.geometry.offset)]],
        )
        lens = [
            "--focal",
            pair.geometry.camera.fx,
            "--baseline",
            pair.geometry.baseline,
            "--at",
            size[0] // 2,
            size[1] // 2,
        ]
        runs[f"stereo, {size[0]}×{size[1]}"] = ["stereo", *paths, "--out", scratch("d.npy"), "--overwrite"]
        runs[f"segment, {size[0]}×{size[1]}"] = [
            "segment",
            *paths,
            *lens,
            "--out",
            scratch("object"),
            "--overwrite",
        ]
        runs[f"segment --all, {size[0]}×{size[1]}"] = [
            "segment",
            *paths,
            *lens[:4],
            "--all",
            "--out",
            scratch("all"),
            "--overwrite",
        ]
    with open_source(bag) as source:
        files.write_image(scratch("frame.png"), next(source.pictures).image)
    runs |= {
        "background info": ["background", "info", store],
        "background locate, 1 image": [
            "background",
            "locate",
            store,
            scratch("frame.png"),
            "--joint",
            "verge_left=0",
        ],
        "background locate, 120 frames": ["background", "locate", store, bag],
        "background detect, 120 frames": [
            "background",
            "detect",
            store,
            bag,
            "--out",
            scratch("found"),
            "--overwrite",
        ],
        "background activity, 120 frames": [
            "background",
            "activity",
            store,
            bag,
            "--out",
            scratch("a.png"),
            "--overwrite",
        ],
    }
    rows = [(name, *min(head_vision(*arguments)[:2] for _ in range(2))) for name, arguments in runs.items()]
    rows.append(
        ("background teach, 120 frames", *head_vision("background", "teach", scratch("taught.db"), bag)[:2])
    )
    table("Commands, start-up included", ("command", "seconds", "peak MB"), rows)


def replay(_):
    rows = []
    for seconds, options in (
        (4, ["--no-video"]),
        (40, ["--no-video"]),
        (40, ["--no-video", "--at", 320, 440]),
        (4, []),
    ):
        (bag, store), out = recording(seconds), scratch("replay")
        whole, megabytes, _ = head_vision(
            "replay", bag, "--store", store, "--out", out, *options, "--set", "object_map.rate=0"
        )
        summary = json.loads((out / "summary.json").read_text())
        rows.append(
            (
                summary["frames"],
                " ".join(map(str, options)),
                summary["stages"]["fixation_segmentation"]["frames"],
                summary["frames"] / summary["seconds"],
                whole,
                megabytes,
            )
        )
        shutil.rmtree(out)
    table(
        "Replay of a 640×480 stereo bag through five stages, without the object map",
        ("frames", "options", "segmented", "frames a second", "whole command, s", "peak MB"),
        rows,
    )
