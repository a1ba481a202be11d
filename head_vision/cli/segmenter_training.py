"""Fits the segmenter's models: merging on simulated clutter, and scoring on that and on real sets.

Whatever is fitted on a model's answers gets the answers of a model that has not seen that set.
"""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from active_seg.proposals.mask_model import load_mask_model
from active_seg.proposals.weights import Scorer, Weights, load_weights
from active_seg.regions.trees import Trees
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.training.boosting import Rows, boost
from active_seg.training.examples import Example, clicks_on
from active_seg.training.labelled_frames import LabelledFrame, read_set
from active_seg.training.merging import fit_merging
from active_seg.training.objectness import listing_rows, objectness_rows
from active_seg.training.scoring import Outcome, calibrate, scoring_rows
from active_seg.training.trials import Trial, run_trials
from head_vision import files
from head_vision.sim.clutter_views import views

VIEWS, PICTURE_SIDE = 2, 768  # of each scene; pixels of a photograph that is painted on things
VARIANTS = 70  # frames that each real set is made up to, by mirroring, scaling and recolouring
TRIAL_SCENES, TRIAL_CLICKS = 0.15, 5  # fresh scenes for each that is trained on, and the clicks in each
REAL_WEIGHT = 6.0  # of a real click against a simulated one, where a mask model competes
REAL_BACKGROUND_WEIGHT = 2.5
NONE = ""  # the fold that leaves no set out


@dataclass(frozen=True)
class Recipe:
    scenes: int
    sets: Sequence[Path]
    pictures: Sequence[Path]  # folders
    mask_model: str
    only_objectness: bool = False  # keep the shipped merging and scoring


def train(recipe: Recipe, report: Callable[[str], None]) -> dict[str, Weights]:
    """The weights that leave out each set, by its name, and under `NONE` those that leave out none."""
    real = {folder.name: list(read_set(folder)) for folder in recipe.sets}
    if recipe.mask_model:
        load_mask_model(recipe.mask_model)
    pictures = [
        cv2.resize(files.read_image(path), (PICTURE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        for folder in recipe.pictures
        for path in files.image_files(folder)
    ]
    # Sets from one camera may show the same scenes, so they are left out together.
    folds = {
        name: frozenset(other for other in real if real[other][0].camera == real[name][0].camera)
        for name in real
    }
    folds[NONE] = frozenset()
    with ProcessPoolExecutor(None, multiprocessing.get_context("spawn"), _start_worker, (pictures,)) as pool:
        simulated = list(
            chain.from_iterable(pool.map(_simulated_examples, range(recipe.scenes), chunksize=8))
        )
        report(f"{len(simulated)} simulated views")
        examples = [*simulated, *chain.from_iterable(pool.map(_real_examples, real.values()))]
        if recipe.only_objectness:
            return _with_objectness(dict.fromkeys(folds, load_weights()), examples, folds)
        merging = fit_merging(simulated, np.random.default_rng(0))
        report("fitted the merging")
        scorers = _fit_scorers(examples, merging, folds)
        report("fitted the scoring")
        weights = {
            name: replace(
                load_weights(),
                superpixel_merging=merging[0],
                region_merging=merging[1],
                scorer=Scorer(trees, np.zeros(4)),
            )
            for name, trees in scorers.items()
        }
        weights = _with_objectness(weights, examples, folds)
        report("fitted the objectness")
        trials = _run_trials(pool, recipe, real, weights)
    report(f"tried {len(trials)} clicks")
    return finish(weights, trials, folds, bool(recipe.mask_model))


def finish(
    weights: dict[str, Weights], trials: list[Trial], folds: dict[str, frozenset[str]], with_mask_model: bool
) -> dict[str, Weights]:
    """Calibrates the scorers, and fits that for a mask model. With no mask model, the shipped one stays."""
    on_objects = [each for each in trials if each.outcome]
    calibrations = _calibrations([each.outcome for each in on_objects if each.outcome], folds)
    if with_mask_model:
        fitted = {
            fold: boost(
                [
                    each.rows(REAL_WEIGHT if each.source in folds else 1)
                    for each in trials
                    if each.source not in fold
                ],
                600,
                0.03,
            )
            for fold in set(folds.values())
        }
        outcomes = [
            each.outcome_with_mask_model(fitted[folds.get(each.source, folds[NONE])]) for each in on_objects
        ]
        competing = {
            name: Scorer(fitted[folds[name]], each) for name, each in _calibrations(outcomes, folds).items()
        }
    else:
        competing = dict.fromkeys(folds, load_weights().mask_model_scorer)
    return {
        name: replace(
            each, scorer=Scorer(each.scorer.trees, calibrations[name]), mask_model_scorer=competing[name]
        )
        for name, each in weights.items()
    }


def _fit_scorers(
    examples: list[Example], merging: tuple[Trees, Trees], folds: dict[str, frozenset[str]]
) -> dict[str, Trees]:
    rng = np.random.default_rng(0)
    rows = [(example.source, each) for example in examples for each in scoring_rows(example, merging, rng)]
    return _boost_folds(rows, folds, 1000, 0.12)


def _with_objectness(
    weights: dict[str, Weights], examples: list[Example], folds: dict[str, frozenset[str]]
) -> dict[str, Weights]:
    """The simulated rooms are emptier than real ones, so the real sets count for more here."""
    merging = weights[NONE].superpixel_merging, weights[NONE].region_merging

    def weighted(example: Example, rows: Rows) -> tuple[str, Rows]:
        factor = REAL_BACKGROUND_WEIGHT if example.source in folds else 1
        return example.source, rows._replace(weights=factor * rows.weights)

    rows = [weighted(example, objectness_rows(example, merging)) for example in examples]
    objectness, rows = _boost_folds(rows, folds, 300, 0.15), []
    for example in examples:
        name = example.source if example.source in folds else NONE
        found = listing_rows(example, merging, weights[name].scorer.trees, objectness[name])
        rows += [weighted(example, each) for each in found]
    listing = _boost_folds(rows, folds, 500, 0.08)
    return {
        name: replace(each, objectness=objectness[name], listing=listing[name])
        for name, each in weights.items()
    }


def _boost_folds(
    rows: list[tuple[str, Rows]], folds: dict[str, frozenset[str]], count: int, rate: float
) -> dict[str, Trees]:
    fitted = {
        fold: boost([each for source, each in rows if source not in fold], count, rate)
        for fold in set(folds.values())
    }
    return {name: fitted[fold] for name, fold in folds.items()}


def _run_trials(
    pool: Executor, recipe: Recipe, real: dict[str, list[LabelledFrame]], weights: dict[str, Weights]
) -> list[Trial]:
    with TemporaryDirectory() as folder:
        settings = {}
        for index, (name, each) in enumerate(weights.items()):
            each.save(path := Path(folder, f"{index}.npz"))
            settings[name] = SegmentationSettings(weights=str(path), mask_model=recipe.mask_model)
        fresh = range(recipe.scenes, recipe.scenes + max(round(TRIAL_SCENES * recipe.scenes), 10))
        done = [pool.map(partial(_real_trials, settings[name]), frames) for name, frames in real.items()]
        done.append(pool.map(partial(_simulated_trials, settings[NONE]), fresh))
        return [trial for trials in chain(*done) for trial in trials]


def _calibrations(outcomes: list[Outcome], folds: dict[str, frozenset[str]]) -> dict[str, np.ndarray]:
    """On the real sets that a fold has, or else on the simulator."""
    calibrations = {}
    for name, fold in folds.items():
        seen = [each for each in outcomes if each.source not in fold]
        calibrations[name] = calibrate([each for each in seen if each.source in folds] or seen)
    return calibrations


# The rest runs in the workers.
_pictures: list[np.ndarray] = []


def _start_worker(pictures: list[np.ndarray]) -> None:
    os.environ["OMP_NUM_THREADS"] = os.environ["LP_NUM_THREADS"] = "1"  # of PyTorch, and of the renderer
    cv2.setNumThreads(1)
    _pictures.extend(pictures)


def _simulated_examples(seed: int) -> list[Example]:
    rng = np.random.default_rng([seed, 1])
    return [example for view in views(seed, VIEWS, _pictures) if (example := Example.of(view, rng))]


def _real_examples(frames: list[LabelledFrame]) -> list[Example]:
    rng, copies = np.random.default_rng(0), int(np.clip(VARIANTS / len(frames), 3, 12))
    return [example for frame in frames * copies if (example := Example.of(frame.varied(rng), rng))]


def _real_trials(settings: SegmentationSettings, frame: LabelledFrame) -> list[Trial]:
    return run_trials(frame, clicks_on(frame, np.random.default_rng(0)), settings)


def _simulated_trials(settings: SegmentationSettings, seed: int) -> list[Trial]:
    rng, (frame,) = np.random.default_rng([seed, 1]), views(seed, 1, _pictures)
    clicks = clicks_on(frame, rng)
    return run_trials(
        frame, [clicks[index] for index in rng.permutation(len(clicks))[:TRIAL_CLICKS]], settings
    )
