"""Brings a query's genes to the order, the scale and the principal components of a reference."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from anndata import AnnData

from unbend.anndata.keys import in_memory, loadings_key
from unbend.runtime.jit import Array
from unbend.runtime.warn import warn

_LEAST_GENES = 0.5  # the share of the reference's genes that a query must have
_CHECKED_CELLS, _ROUNDING = 500, 0.1
_UNLIKE = 3.0  # times the reference's spread; other cell types or batches stay well within it
_AS_THE_REFERENCE = "Normalise it as the reference was, as with normalize_total and log1p."


def _values(adata: AnnData, layer: str | None) -> Any:
    if (values := adata.X if layer is None else adata.layers.get(layer)) is None:
        raise ValueError(f"ingest needs {layer or 'X'!r} in the query and in the reference.")
    return in_memory(values)


def _dense(values: Any) -> Array:
    return values.toarray() if sp.issparse(values) else np.asarray(values)


def _some(values: Any) -> Array:
    return _dense(values[:: -(-values.shape[0] // _CHECKED_CELLS)]).astype(float)


def means_of(values: Any) -> Array:
    return np.asarray(values.mean(axis=0, dtype=float)).ravel()


def _stored_scaling(var: Any) -> Array | None:
    """Return the means and the deviations that `scanpy.pp.scale` noted, as two rows."""
    return var[["mean", "std"]].to_numpy(float).T if {"mean", "std"} <= set(var) else None


def _applied(some: Array, stored: Array | None) -> Array | None:
    """Return the shift and the divisor that some cells show. The notes may be stale."""
    if stored is None:
        return None
    if some.min() < 0:
        return stored
    plain, divided = (
        abs(some.mean() - means.mean()) for means in (stored[0], stored[0] / stored[1])
    )
    return stored * [[0], [1]] if divided < plain else None


def _of_centred_values(scaling: Array | None) -> bool:
    """Whether a scaling was learnt on residuals or on scaled values, not on expression."""
    return scaling is not None and bool((scaling[0] < 0).any())


def _rescaled(new: Any, known: Any, own_notes: Array | None, notes: Array | None) -> Any:
    """Undo any scaling of the query's own, and apply the reference's."""
    ours, theirs = _some(new), _some(known)
    if ours.min() >= 0 and ours.max() > 1 and not (ours % 1).any() and (theirs % 1).any():
        raise ValueError(
            f"The query holds raw counts, but the reference does not. {_AS_THE_REFERENCE}"
        )
    done, wanted = (
        _applied(ours, notes if own_notes is None else own_notes),
        _applied(theirs, notes),
    )
    negative = (ours < 0).mean(), (theirs < 0).mean()
    regressed = _of_centred_values(wanted)
    if negative[0] and negative[1] and (regressed or _of_centred_values(done)):
        done = wanted  # a second scaling has replaced the notes, and both sides are centred
    if done is None and not negative[0] and negative[1] > 1 / 3 and (wanted is None or regressed):
        raise ValueError(
            "The reference is centred, but the query is not, and the reference's var['mean'] and "
            "var['std'] do not say how. Prepare the query as the reference was."
        )
    if done is None and wanted is None and negative[0] > 1 / 3 and not negative[1]:
        raise ValueError("The query is scaled, but the reference is not. Pass its unscaled values.")
    if not np.array_equal(done, wanted):  # type: ignore[arg-type]
        new = _dense(new).astype(np.float32)
        if done is not None:
            new *= done[1]
            new += done[0]
        if wanted is not None:
            new -= wanted[0]
            new /= wanted[1]
            limit = max(known.max(), -known.min())
            new.clip(-limit, limit, out=new)
    spreads = [
        np.median(np.linalg.norm(_some(cells) - theirs.mean(axis=0), axis=1))
        for cells in (new, known)
    ]
    if spreads[1] and not 1 / _UNLIKE <= spreads[0] / spreads[1] <= _UNLIKE:
        raise ValueError(
            f"The query's values are {spreads[0] / spreads[1]:.2g} times as wide as the "
            f"reference's. {_AS_THE_REFERENCE}"
        )
    return new


@dataclass(frozen=True)
class SharedGenes:
    """The values of the reference and of the query, for the genes that both have."""

    found: Array  # which of the genes that were asked for
    known: Any
    new: Any

    @classmethod
    def of(
        cls, query: AnnData, reference: AnnData, used: Array, layer: str | None
    ) -> "SharedGenes":
        genes = reference.var_names[used]
        if not (query.var_names.is_unique and genes.is_unique):
            raise ValueError("Gene names repeat. Call var_names_make_unique() on both objects.")
        columns = query.var_names.get_indexer(genes)
        if not (found := columns >= 0).all():
            lacking = f"The query lacks {(~found).sum()} of the {len(genes)} genes"
            lacking += " that the reference uses"
            if found.mean() < _LEAST_GENES:
                raise ValueError(f"{lacking}, such as {genes[~found][0]!r}. Are they named alike?")
            warn(f"{lacking}. They count as the reference's mean.")
        sides = (query, columns[found]), (reference, used[found])
        new, known = (_values(adata, layer)[:, at] for adata, at in sides)
        if not np.isfinite(sums := np.asarray(new.sum(axis=1)).ravel()).all():
            cell = query.obs_names[np.isfinite(sums).argmin()]
            raise ValueError(
                f"The query's cell {cell!r} has NaN or infinity. Drop or fill in such values."
            )
        notes = (_stored_scaling(adata.var.iloc[at]) for adata, at in sides)
        return cls(found, known, _rescaled(new, known, *notes))


def in_reference_genes(query: AnnData, reference: AnnData) -> Array:
    shared = SharedGenes.of(query, reference, np.arange(reference.n_vars), None)
    filled = np.tile(means_of(_values(reference, None)), (query.n_obs, 1))
    filled[:, shared.found] = _dense(shared.new)
    return filled


def in_reference_pca(query: AnnData, reference: AnnData, key: str) -> tuple[Array, SharedGenes]:
    if (stored := loadings_key(key)) not in reference.varm:
        raise ValueError(f"The reference has no varm[{stored!r}]. Run scanpy.pp.pca on it.")
    axes = np.nan_to_num(
        np.asarray(reference.varm[stored], float)
    )  # NaN marks unused genes, as 0 does
    used, scores = np.flatnonzero(axes.any(axis=1)), np.asarray(reference.obsm[key])
    layer = reference.uns.get(key.removeprefix("X_"), {}).get("params", {}).get("layer")
    known, axes = _values(reference, layer), axes[used]
    means = means_of(known)[used]

    def project(values: Any, genes: Any) -> Array:
        # The scores' own mean is not 0 if the PCA was not centred, or the reference is a subset.
        return values @ axes[genes] - means[genes] @ axes[genes] + means_of(scores)

    again, expected = project(_some(known)[:, used], slice(None)), _some(scores)
    if (
        again.shape != expected.shape
        or np.mean((again - expected) ** 2) ** 0.5 > _ROUNDING * scores.std()
    ):
        raise ValueError(
            f"The reference's values and varm[{stored!r}] do not give its obsm[{key!r}], so a "
            "query cannot be projected. Run scanpy.pp.pca again, or use another key of obsm."
        )
    shared = SharedGenes.of(query, reference, used, layer)
    return project(shared.new, shared.found), shared
