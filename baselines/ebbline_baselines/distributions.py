"""Compares a period's quantiles or category mix with those of matching periods, by the size of the difference."""

import math
from collections.abc import Sequence

import numpy as np

from ebbline_baselines.arrays import Floats
from ebbline_baselines.faults import is_large
from ebbline_baselines.parameters import PROFILES
from ebbline_baselines.periods import Grain
from ebbline_baselines.scale import LEAST_PERIODS
from ebbline_baselines.terms import DistributionDetection, FeedbackLabel, Shape

MATCHING = 8
ORDINARY_MOVE = 2.0  # a move must be this many times the 90th percentile of earlier ones


def compare_shapes(
    shapes: Sequence[Shape], grain: Grain, is_mix: bool, effect: float, adopts_before: float = math.inf
) -> list[DistributionDetection | None]:
    """A move for each shape, from earlier ones alone; None while there is under a week of them."""
    from scipy.spatial.distance import cityblock

    profile = PROFILES[grain]
    names = sorted({name for shape in shapes for name in shape.parts})
    table = np.array([[shape.parts.get(name, 0.0) for name in names] for shape in shapes])
    accepted: list[int] = []
    run: list[int] = []
    wobbles: list[float] = []
    moves: list[DistributionDetection | None] = []
    changed = confirmed = False
    for index, shape in enumerate(shapes):
        matching = [i for i in accepted if (shape.period - shapes[i].period) % profile.cycle == 0][-MATCHING:]
        usual: Floats = np.median(table[matching or accepted[-MATCHING:] or [index]], axis=0)
        # Half the L1 distance of shares is the share of rows that changed category. Between quantiles,
        # the mean gap approximates the Wasserstein distance, taken here relative to the values' size.
        size = 2 if is_mix else np.abs(usual).sum() or np.abs(table[index]).sum() or 1
        distance = float(cityblock(table[index], usual) / size)
        ready = index >= LEAST_PERIODS and shape.period - shapes[0].period >= profile.cycle
        recent = wobbles[-profile.memory :] or [0]
        noise = float(ORDINARY_MOVE * (1 + 2 / len(recent)) * np.quantile(recent, 0.9) / np.sqrt(shape.rows))
        outlier = ready and distance > max(noise, effect)
        welcomed = outlier and shape.lesson == FeedbackLabel.NEW_NORMAL
        is_watched = shape.period >= adopts_before
        needs_verdict = outlier and is_watched and not is_mix and _has_other_size(table[index], usual)
        # A verdict covers the later failures of its incident.
        confirmed = outlier and shape.lesson < FeedbackLabel.KEEP and (confirmed or shape.lesson == FeedbackLabel.SKIP)
        moves.append(
            DistributionDetection(
                distance,
                noise,
                dict(zip(names, usual.tolist(), strict=True)),
                len(accepted),
                changed or welcomed,
                welcomed,
                needs_verdict,
            )
            if ready
            else None
        )
        changed = False
        if confirmed or shape.lesson == FeedbackLabel.SKIP or (outlier and shape.lesson == FeedbackLabel.GUARDED):
            continue
        if welcomed:
            accepted, run = [index], []
        elif outlier and shape.lesson != FeedbackLabel.KEEP:
            run = [] if needs_verdict else [*run, index]
            if changed := len(run) >= profile.relevel_after:
                accepted, run = run, []
        else:
            wobbles += [distance * np.sqrt(shape.rows)] if accepted else []
            accepted, run = [*accepted[-MATCHING * profile.cycle :], index], []
    return moves


def _has_other_size(quantiles: Floats, usual: Floats) -> bool:
    return bool(is_large(np.abs(quantiles).sum(keepdims=True), np.abs(usual).sum(keepdims=True))[0])
