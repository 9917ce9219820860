"""A map as a page: in one HTML file, or in a notebook."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

from unbend.plot.page_data import page_data
from unbend.runtime.drafts import replacing
from unbend.runtime.extras import require
from unbend.runtime.rules import whole

# Each script uses only those before it.
_SCRIPTS = "data csv search state view dots names legend apart row table input page"


def _template(name: str) -> str:
    return (files("unbend.plot") / "template" / name).read_text(encoding="utf-8")


def _page(data: dict[str, Any]) -> str:
    return Template(_template("page.html")).substitute(
        style=_template("page.css"),
        # The caller's text travels only here, where without "<" it cannot end its element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script="\n".join(_template(f"{name}.js") for name in _SCRIPTS.split()),
    )


def html(
    embedding: Any,
    path: str | os.PathLike[str],
    columns: Any = None,
    *,
    color: str | None = None,
    title: str | None = None,
    categorical: Collection[str] = (),
    texts: Any = None,
    names: Any = None,
    neighbors: Any = None,
    palette: Mapping[str, Any] | None = None,
    notes: Mapping[str, str] | None = None,
    left_out: Sequence[str] = (),
) -> None:
    """Write a map as an interactive page: one file, which needs no network.

    The page zooms, searches, colours and filters by any column. It lists the rows inside a lasso,
    says what sets them apart, and exports them as CSV.

    Parameters
    ----------
    embedding : array-like of shape (n_rows, n_components)
        The first two columns are drawn. Rows with NaN there are left out.
    path : str or path
        The file. It is replaced only once the page is complete.
    columns : mapping of str to array-like of shape (n_rows,), or data frame, optional
        Numbers, text, bools or dates. None, NaN and "" are missing values.
    color : str, optional
        The column that colours the map at first. The default is the first.
    title : str, optional
        The page's heading.
    categorical : collection of str
        Columns of numbers or dates that hold categories, beyond those that `scatter` recognises.
    texts : mapping of str to array-like of shape (n_rows,), optional
        How to show and export the cells of some `columns`, such as "1.10" for the number 1.1.
    names : str, array-like of shape (n_rows,), or list of such arrays, optional
        The name of each row's region, to write on the map, or the column that holds it. A list
        runs from coarse regions to fine ones, which take their place as the reader zooms in.
    neighbors : integer array of shape (n_rows, n_neighbors), optional
        Each row's nearest rows in the data, nearest first, or -1. A pinned row marks them.
    palette : mapping of str to palette, optional
        For some `columns`, what `scatter` takes as `palette`.
    notes : mapping of str to str, optional
        For some `columns`, a sentence that explains them.
    left_out : sequence of str
        Columns of the data that are not among `columns`. The page says that it lacks them.
    """
    described = {"categorical": categorical, "texts": texts, "palette": palette, "notes": notes}
    found = {"names": names, "neighbors": neighbors, "left_out": left_out}
    with replacing(path) as file:
        data = page_data(embedding, columns, color=color, title=title, **described, **found)
        file.write(_page(data).encode())


def explore(embedding: Any, columns: Any = None, *, height: int = 600, **options: Any) -> Any:
    """Show a map's page in a notebook. This needs the extra `notebook`.

    Parameters
    ----------
    embedding, columns
        As in `html`.
    height : int, default=600
        In pixels.
    **options
        The keywords of `html`.

    Returns
    -------
    widget
        Its `selection` is an array of the numbers of the rows that are selected or match the
        search, as the page's table lists them.
    """
    whole(1).check("height", height)
    require("anywidget", "notebook", "unbend.plot.explore")
    from unbend.plot.widget import MapWidget

    page = _page(page_data(embedding, columns, **options) | {"in_notebook": True})
    return MapWidget(_page=page, height=int(height))
