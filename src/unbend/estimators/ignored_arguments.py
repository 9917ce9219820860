"""umap-learn's arguments that unbend has no parameter for."""

import functools
from collections.abc import Callable
from typing import Any, cast

# These only tune umap-learn's own algorithms.
_IGNORED = {
    "angular_rp_forest",
    "coarse_layout_weights",
    "coarsen_on_layout_weights",
    "compatibility_layout",
    "ensure_all_finite",
    "exclude_graph_neighbors",
    "force_all_finite",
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
}
# These ask for something that unbend lacks, unless they have this value.
_FIXED = {
    "output_metric": "euclidean",
    "output_metric_kwds": None,
    "target_metric_kwds": None,
    "transform_mode": "embedding",
    "umato": False,
    "umato_global_epochs": None,
    "umato_n_hubs": None,
}
_INSTEAD = {
    "output_metric": " Maps are flat. For more room than a plane, pass n_components=3.",
    "transform_mode": " For a graph of new rows, use unbend.NeighborsTransformer.",
}


def _own_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that unbend has a parameter for."""
    for name, only in _FIXED.items():
        if ((value := arguments.get(name, only)) or None) != (only or None):
            raise ValueError(
                f"unbend does not support {name}={value!r}, only {only!r}.{_INSTEAD.get(name, '')}"
            )
    return {name: arguments[name] for name in arguments if name not in {*_IGNORED, *_FIXED}}


def ignoring_tuning_arguments[Method: Callable[..., Any]](method: Method) -> Method:
    """Let a method take these arguments, which stay out of its signature and the parameters."""

    @functools.wraps(method)
    def call(*args: Any, **arguments: Any) -> Any:
        return method(*args, **_own_arguments(arguments))

    return cast(Method, call)
