"""The room memory on real recordings, given nothing but their frames."""

import json

import cv2
import numpy as np

from bench.common import scratch, table
from head_vision import files
from persistent_bg import BackgroundMaintainer, BackgroundStore, ForegroundDetector, LightMeter
from persistent_bg.memory.records import hour_of
from persistent_bg.teaching.recording import teach


def real_rooms(options):
    if options.data and (options.data / "recordings").is_dir():
        rows = [
            (clip.name, *recording(clip, options.held_out))
            for clip in sorted((options.data / "recordings").iterdir())
        ]
        rows.append(("mean", *np.mean([row[1:] for row in rows], axis=0).tolist()))
        table(
            "F-measure on real recordings", ("clip", "held out" if options.held_out else "ours", "MOG2"), rows
        )
    if options.data and (options.data / "days").is_dir():
        heading = "", "% located", "% blind", "% flagged, median", "% given an hour", "median error, hours"
        rows = [
            (name, *two_days(options.data / "days", name == "maintained"))
            for name in ("as taught", "maintained")
        ]
        table("An outdoor camera on the day after it was taught", heading, rows)


def recording(clip, held_out):
    numbers = json.loads((clip / "clip.json").read_text())
    taught, scored = (
        [files.read_image(clip / f"input/{number:06}.jpg") for number in numbers[part]]
        for part in ("teach", "score")
    )
    truths = [
        cv2.imread(str(clip / f"truth/{number:06}.png"), cv2.IMREAD_GRAYSCALE) for number in numbers["score"]
    ]
    teach(path := scratch(f"{clip.name}.db"), ((image, None) for image in taught))
    with BackgroundStore.open(path) as store:
        detector = ForegroundDetector(
            store, region_weights=str(held_out / f"{clip.name}.json") if held_out else ""
        )
        ours = [detector.detect(image).mask for image in scored]
    peer = cv2.createBackgroundSubtractorMOG2()
    for image in taught:
        peer.apply(image)
    return f_measure(ours, truths), f_measure(
        [cv2.medianBlur(peer.apply(image), 5) == 255 for image in scored], truths
    )


def f_measure(masks, truths):
    """As CDnet scores: shadow is background, and the other greys do not count."""
    masks, truths = np.array(masks), np.array(truths)
    hits = np.sum(masks & (truths == 255))
    return float(2 * hits / (hits + np.sum(truths == 255) + np.sum(masks & (truths <= 50))))


def two_days(folder, is_maintained):
    first, second = (
        [(files.read_image(path), None, files.time_in_name(path)) for path in files.image_files(folder / day)]
        for day in ("first", "second")
    )
    teach(path := scratch(f"days_{is_maintained}.db"), first)
    shares, errors = [], []
    with BackgroundStore.open(path, writable=True) as store:
        detector, maintainer, meter = (
            ForegroundDetector(store),
            BackgroundMaintainer(store),
            LightMeter(store),
        )
        for image, _, time in second:
            found = detector.detect(image, None, time)
            shares.append(
                (found.pose is not None, found.known.mean() < 0.5, np.mean(found.mask | ~found.known))
            )
            if found.pose and (hour := meter.read(image, found).hour) is not None:
                errors.append(abs((hour - hour_of(time) + 12) % 24 - 12))
            if is_maintained:
                maintainer.observe(image, found, time)
    located, blind, flagged = 100.0 * np.transpose(shares)
    return (
        located.mean(),
        blind.mean(),
        np.median(flagged),
        100 * len(errors) / len(second),
        np.median(errors),
    )
