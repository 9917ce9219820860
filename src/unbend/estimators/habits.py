"""umap-learn's arguments that unbend has no parameter for."""

from typing import Any

# These only tune umap-learn's own algorithms.
_IGNORED = {
    "angular_rp_forest",
    "coarse_layout_weights",
    "coarsen_on_layout_weights",
    "compatibility_layout",
    "exclude_graph_neighbors",
    "force_approximation_algorithm",
    "init_rescale",
    "init_scale_factor",
    "low_memory",
    "nearest_neighbor_backend",
    "negative_sample_scale",
    "negative_sample_scale_adaptation_samples",
    "negative_selection_range",
    "recursive_coarsening_ratio",
    "recursive_init_kwds",
    "target_n_neighbors",
    "tqdm_kwds",
    "transform_queue_size",
    "transform_seed",
    "unique",
    "habits",  # scikit-learn's checks pass a value for every name in the signature
}
# These ask for something that unbend lacks, unless they have this value.
_FIXED = {
    "output_dens": False,
    "output_metric": "euclidean",
    "output_metric_kwds": None,
    "target_metric_kwds": None,
    "transform_mode": "embedding",
    "umato": False,
    "umato_global_epochs": None,
    "umato_n_hubs": None,
}


def check_habits(arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        if name in _FIXED and (value or None) != (_FIXED[name] or None):
            raise ValueError(f"unbend does not support {name}={value!r}, only {_FIXED[name]!r}.")
        if name not in _FIXED and name not in _IGNORED:
            raise TypeError(f"UMAP got an unexpected keyword argument {name!r}.")
