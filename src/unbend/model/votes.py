"""Lets a row's neighbours vote on its label."""

import numpy as np
import scipy.sparse as sp

from unbend.runtime.arrays import Array


def vote(codes: Array) -> tuple[Array, Array]:
    """Take each row's neighbours' codes, nearest first. Return the winner and its share.

    A code of -1 abstains, and is the winner where all do.
    """
    (n, k), codes = codes.shape, codes.ravel()
    voters = np.flatnonzero(codes >= 0)
    # Every neighbour has one vote, and the nearer ones a hair more, to break ties.
    ballots = 1 + (k - voters % k) / (k + 1) ** 3, (voters // k, codes[voters])
    votes = sp.csr_array(ballots, (n, int(codes.max(initial=0)) + 1))
    confidence = np.floor(votes.max(axis=1).toarray().ravel()) / k
    return np.where(confidence > 0, np.ravel(votes.argmax(axis=1)), -1), confidence
