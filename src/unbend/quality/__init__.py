"""How faithful a map is, as a whole and row by row, and what marks a group of its points."""

from unbend.quality.features import Marker, cluster_markers, markers
from unbend.quality.fixed import scores, unrolled
from unbend.quality.per_row import reliability
from unbend.quality.reporting import Report, report
from unbend.quality.sampling import Score
from unbend.quality.shape import sprawl, torn
from unbend.quality.words import cluster_words

__all__ = [
    "Marker",
    "Report",
    "Score",
    "cluster_markers",
    "cluster_words",
    "markers",
    "reliability",
    "report",
    "scores",
    "sprawl",
    "torn",
    "unrolled",
]
