"""Every object of a real RGB-D frame, with no click."""

import time
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from active_seg import SceneSegmenter
from active_seg.training.labelled_frames import UNSCORED
from bench.clutter import BINS, real_sets
from bench.common import table


def score(frame, scene):
    """Each true object's IoU under the best matching, and each listed one's; and how many of those that are
    left over lie on objects, and how many on the background."""
    masks, labels = [scene.instances == each.id for each in scene.objects], frame.objects()
    ious = np.array([[frame.iou(mask, label) for mask in masks] for label in labels]).reshape(len(labels), -1)
    rows, columns = linear_sum_assignment(ious, maximize=True)
    of_true, of_listed = np.zeros(len(labels)), np.zeros(len(masks))
    of_true[rows] = of_listed[columns] = ious[rows, columns]
    labelled = (frame.labels > 0) & (frame.labels < UNSCORED)
    on_objects = np.array([labelled[mask].mean() > 0.5 for mask in masks], bool)
    return of_true, of_listed, np.sum(on_objects & (of_listed == 0)), np.sum(~on_objects & (of_listed == 0))


def scenes(options):
    rows, answers = [], []
    for name, settings, frames in real_sets(options):
        ious, extra, background, times = [], 0, 0, []
        for frame, _ in frames if name != "glass" else ():
            segmenter = SceneSegmenter(
                frame.camera, frame.geometry.baseline, mask_model=options.mask_model, **settings
            )
            disparity, start = frame.disparity, time.perf_counter()
            scene = segmenter.segment(frame.image, disparity, up=frame.up)
            times.append(1e3 * (time.perf_counter() - start))
            of_true, of_listed, parts, patches = score(frame, scene)
            ious, extra, background = [*ious, *of_true], extra + parts, background + patches
            answers += zip([each.confidence for each in scene.objects], of_listed, strict=True)
        if ious:
            rows.append(
                (
                    name,
                    len(ious),
                    np.mean(ious),
                    np.mean(np.array(ious) > 0.5),
                    extra / len(ious),
                    background / len(frames),
                    np.median(times),
                )
            )
    if not rows:
        return
    rows.append(("mean", sum(row[1] for row in rows), *np.mean([row[2:] for row in rows], axis=0)))
    heading = ("set", "objects", "IoU", "found", "extra parts for each", "others in a frame", "ms")
    table(f"Whole scenes {'with' if options.mask_model else 'without'} a mask model", heading, rows)
    confidence, iou = np.transpose(answers)
    bins = [
        (f"{low:g} to {min(high, 1):g}", (confidence >= low) & (confidence < high))
        for low, high in pairwise(BINS)
    ]
    table(
        "Their confidence",
        ("confidence", "listed", "mean", "share with an IoU of 0.75"),
        [
            (name, chosen.sum(), confidence[chosen].mean(), np.mean(iou[chosen] >= 0.75))
            for name, chosen in bins
            if chosen.any()
        ],
    )
