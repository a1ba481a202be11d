"""Björkman and Kragic's EM, from any start."""

import numpy as np

from active_seg.proposals.proposal import Proposal
from active_seg.segmentation import markov_field
from active_seg.segmentation.scene_model import first_model, m_step
from active_seg.segmentation.track import Track
from head_core.belief_propagation import propagate


def expectation_maximization(proposal: Proposal, track: Track) -> np.ndarray:
    """Section III-A, with section IV's priors from the last frame. Returns the last marginals."""
    settings, pairwise = proposal.settings, proposal.pairwise()
    strength = settings.covariance_memory * proposal.grid.disparity.size * proposal.grid.step**2
    model, marginals = track.model, proposal.marginals
    for _ in range(settings.iterations):
        if marginals is not None:
            statistics = proposal.statistics(marginals)
            if model and track.model:
                model = m_step(statistics, model, track.model, strength, settings.histogram_variance)
            else:
                model = first_model(statistics)
        assert model
        model = proposal.constrain(model)
        unaries = markov_field.pin(proposal.unaries(model), proposal.grid, track.clicks)
        marginals = propagate(unaries, *pairwise, settings.sweeps).marginals()
    assert marginals is not None
    track.model = model
    return marginals.astype(np.float32, copy=False)
