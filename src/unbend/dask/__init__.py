"""unbend on a Dask cluster, for rows that no one process can hold."""

from unbend.runtime.extras import require

require("distributed", "dask", "unbend.dask")

from unbend.dask.fitting import fit  # noqa: E402
from unbend.dask.placing import transform  # noqa: E402

__all__ = ["fit", "transform"]
