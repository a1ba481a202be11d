"""Segmentation on real RGB-D sets: accuracy, what each step adds, and whether the confidence is honest."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from active_seg import FixationSegmenter
from active_seg.objects.hypothesis import NoObject
from active_seg.proposals.look import Look
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.track import Clicks
from active_seg.training.examples import clicks_on
from active_seg.training.labelled_frames import FIRST_SURFACE, read_set
from bench import peers
from bench.common import milliseconds, retakes, table, tabletop
from bench.speed import segmenting

BASELINE = 0.093  # the paper's constants are in pixels of the Armar III's disparity
BINS = (0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.001)
STEPS = (
    "the paper's ball, EM",
    "one proposal",
    "proposals, scoring",
    "proposals, scoring, EM",
    "best proposal",
)


def real_sets(options):
    """Each set's name and settings, and its frames with their clicks: central, near the edge, and so on."""
    folders = [*sorted(options.data.glob("clutter/*")), *options.data.glob("mosd")] if options.data else []
    for folder in folders:
        settings = {"weights": str(options.held_out / f"{folder.name}.npz")} if options.held_out else {}
        frames = [(frame, clicks_on(frame, np.random.default_rng(1))) for frame in read_set(folder)]
        yield (
            folder.name,
            settings,
            [(frame, [each for each in clicks if each.label < FIRST_SURFACE]) for frame, clicks in frames],
        )


def answer(frame, click, **settings):
    """The IoU after three updates, and the confidence."""
    segmenter = FixationSegmenter(frame.camera, BASELINE, **settings)
    segmenter.fixate(click.pixel)
    for _ in range(3):
        result = segmenter.update(frame.image, segmenter.geometry.scale / frame.depth, up=frame.up)
    return frame.iou(result.mask, click.label), result.object.confidence if result.object else 0


def before_em(frame, click, settings):
    """The IoU of the region that merging alone finds, of the scorer's choice, and of the best candidate."""
    observation = Observation(frame.image, frame.disparity, frame.geometry, frame.up)
    look, pixels = Look(observation, SegmentationSettings(**settings)), observation.grid(1)

    def iou(mask):
        return frame.iou(mask.on(pixels) > 0.5, click.label)

    merged = chosen = best = 0
    try:
        contest = look.contest(Clicks.at(click.pixel))
        owners = next(
            (each for each in contest.hierarchy.levels if each.log_odds.max(initial=-1) < 0),
            contest.hierarchy.levels[-1],
        ).owners
        merged = iou(contest.partition.mask(owners == owners[contest.fixated]))
        best = max(iou(contest.partition.mask(each)) for each in contest.members)
        chosen = iou(look.choose(contest).mask)
    except NoObject:
        pass
    return merged, chosen, best


def clutter(options):
    variants = {"default": {}} | (
        {"mask model": {"mask_model": options.mask_model}} if options.mask_model else {}
    )
    rows, steps, answers = [], [], defaultdict(list)
    for name, settings, frames in real_sets(options):
        cases = [(frame, click) for frame, clicks in frames for click in clicks]
        row = [name, len(cases) // 2]
        for variant, more in variants.items():
            scores = np.array([answer(*case, **settings, **more) for case in cases])
            answers[variant].extend(scores)
            row += [scores[::2, 0].mean(), scores[1::2, 0].mean(), 100 * np.mean(scores[::2, 1] >= 0.8)]
        rows.append(row)
        merged, chosen, best = np.mean([before_em(*case, settings) for case in cases[::2]], axis=0)
        steps.append(
            (
                name,
                np.mean([answer(*case, shape=False)[0] for case in cases[::2]]),
                merged,
                chosen,
                row[2],
                best,
            )
        )
    if not rows:
        return
    weights = (
        "weights that have not seen the set"
        if options.held_out
        else "the shipped weights, which have seen these sets"
    )
    columns = [each for variant in variants for each in (variant, "near the edge", "% sure")]
    for listed in (rows, steps):
        listed.append(("mean", *np.mean([row[1:] for row in listed], axis=0)))
    table(f"Mean IoU on real sets, with {weights}", ("set", "objects", *columns), rows)
    table("What each step adds", ("set", *STEPS), steps)
    table(
        "Reliability over all clicks",
        (
            "confidence",
            *(
                each
                for variant in variants
                for each in (f"{variant}: clicks", "mean confidence", "IoU ≥ 0.75", "IoU < 0.5")
            ),
        ),
        [
            (
                f"{low:g} to {min(high, 1):g}",
                *(each for scores in answers.values() for each in reliability(np.array(scores), low, high)),
            )
            for low, high in pairwise(BINS)
        ],
    )


def reliability(scores, low, high):
    iou, confidence = scores[(scores[:, 1] >= low) & (scores[:, 1] < high)].T
    return len(iou), confidence.mean(), np.mean(iou >= 0.75), np.mean(iou < 0.5)


def mask_model(options):
    if not options.mask_model:
        return
    import torch

    torch.set_num_threads(1)
    sets, rows = list(real_sets(options)), []
    image = tabletop(640, 480).left
    for bfloat16 in (False, True):
        encode = peers.whole_image_sam(options.mask_model, bfloat16)
        taken = milliseconds(
            lambda frame, encode=encode: encode(frame)(np.array([320, 240])), retakes(image, 3)
        )
        rows.append([f"SAM 2 at 1024 pixels, {'bfloat16' if bfloat16 else 'float32'}", taken, "–"])
    rows.append(["ours", segmenting((640, 480), "first", mask_model=options.mask_model), "see `clutter`"])
    ious = defaultdict(list)
    for name, _, frames in sets:
        for frame, clicks in frames:
            click = encode(frame.image)
            ious[name] += [frame.iou(click(each.pixel), each.label) for each in clicks[::2]]
    rows[1][2] = np.mean([np.mean(each) for each in ious.values()]) if ious else "–"
    table("A first look at 640×480 on one core", ("", "ms", "mean IoU over the real sets"), rows)
