"""Brings the entries of an earlier format up to the present one."""

import numpy as np

from unbend.runtime.archive import Archive

_FAINT = 0.33  # of a sketch's fidelity, as format 2 assumed


def _from_2(archive: Archive) -> None:
    n, parameters = (
        len(np.atleast_1d(archive.value("points", np.ndarray))),
        archive.group("parameters"),
    )
    units = np.full(n, archive.value("novelty_unit", float, 0))
    archive.supply({"novelty.units": units, "novelty.counts": np.ones(n, np.uint8)})
    archive.supply({"fuzzy.limit": parameters.get("disconnection_distance")})
    if "sketch.rows" in archive:
        archive.supply({"sketch.faint": _FAINT * archive.value("sketch.fidelity", float, 0)})


def _from_3(archive: Archive) -> None:
    if "prepare.fills" in archive:
        donors = np.empty((0, archive.value("prepare.fills", np.ndarray).size))
        archive.supply({"prepare.donors": donors, "prepare.donor_gaps": donors.astype(np.uint8)})
        archive.supply({"prepare.categories": np.empty(0, np.int64)})


def migrate(archive: Archive) -> None:
    for version, step in (2, _from_2), (3, _from_3):  # format 2 only added optional entries to 1
        if archive.version <= version:
            step(archive)
