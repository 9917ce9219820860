"""The commands and their flags."""

import argparse
import codecs
from typing import Any, NoReturn

import unbend

METHODS = {
    "umap": "UMAP",
    "exact-umap": "ExactUMAP",
    "tsne": "TSNE",
    "eigenmaps": "LaplacianEigenmaps",
    "sculpting": "ManifoldSculpting",
    "isomap": "Isomap",
}
# Each is the estimators' parameter of the same name: its type, and its help.
PARAMETERS: dict[str, tuple[type, str]] = {
    "n_neighbors": (int, "the size of a neighbourhood; more favours the broad shape"),
    "n_components": (int, "dimensions of the map (default: 2)"),
    "metric": (str, "euclidean (the default), cosine, manhattan, jaccard, ..."),
    "min_dist": (float, "both UMAPs: how closely points may pack"),
    "spread": (float, "umap: the scale of the map"),
    "n_epochs": (int, "both UMAPs: steps of the layout"),
    "learning_rate": (float, "UMAPs, tsne: the size of the layout's steps"),
    "repulsion_strength": (float, "both UMAPs: more keeps neighbours, less parts clusters"),
    "init": (str, "UMAPs, tsne: landmark, spectral, pca or random; sculpting: geodesic or pca"),
    "perplexity": (float, "tsne: about how many neighbours a row attends to (default: 30)"),
    "exaggeration": (float, "tsne: above 1, clusters stand further apart"),
    "anchor_strength": (float, "umap, tsne: a pull towards the start's broad layout; try 1"),
    "densmap": (bool, "umap: make the map's density follow the data's"),
    "device": (str, "both UMAPs: cpu, cuda or mps"),
    "bandwidth_neighbor": (int, "eigenmaps: the neighbour that sets a row's bandwidth"),
    "skip_harmonics": (bool, "eigenmaps: pass over axes that repeat earlier ones"),
    "squishing_rate": (float, "sculpting: how much is kept of the other dimensions in a step"),
    "n_init": (int, "sculpting: runs, of which the best is kept"),
    "max_iter": (int, "tsne: steps of the layout; sculpting: the most steps in a run"),
    "n_landmarks": (int, "isomap: rows from which distances are measured"),
    "nn_method": (str, "the neighbour search: auto, exact or approximate"),
    "random_state": (int, "the seed (default: 0)"),
    "n_jobs": (int, "threads (default: all cores); the map does not depend on it"),
}
_INPUT = (
    "a table (CSV, TSV, xlsx, Parquet or a folder of it, Feather, JSON Lines; - is a pipe), an "
    "array (npy, npz, mtx) or cells (h5ad, 10x's folder or .h5); also compressed or zipped"
)
_OUTPUT = "the map: .csv, .tsv (also .gz; - is a pipe), .parquet, .npy or .h5ad"
_MAP = "a map that embed or transform wrote, or any file of coordinates"
_PICTURE = ".png, .svg or .pdf, or .html to explore it"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def flag(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def _separator(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or text in '"\r\n' or not text.isascii():
        raise argparse.ArgumentTypeError("must be one character, tab or space")
    return text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError as error:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known encoding") from error
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def _reading(command: Any) -> None:
    command.add_argument(
        "-q", "--quiet", action="store_true", help="print only warnings and errors"
    )
    add = command.add_argument_group(
        "reading, where the file does not speak for itself"
    ).add_argument
    add("--separator", type=_separator, metavar="C", help="between cells: a character, or tab")
    add("--decimal", choices=".,", metavar="C", help="the decimal mark: . or ,")
    add("--encoding", type=_encoding, default="utf-8-sig", help="of text (default: UTF-8)")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the columns are named")
    add("--skip-rows", type=int, default=0, metavar="N", help="lines to pass over at the top")
    add(
        "--part",
        "--sheet",
        metavar="NAME",
        help="the sheet, array, obsm key, layer, raw, vectors or zipped file",
    )


def _input(command: Any) -> None:
    command.add_argument("input", metavar="INPUT", help=_INPUT)
    command.add_argument("--transpose", action="store_true", help="map the columns, not the rows")
    _reading(command)


def _features(command: Any) -> None:
    add = command.add_argument_group(
        "features (NAMES have commas between, and may use *)"
    ).add_argument
    names = {"action": "append", "default": [], "metavar": "NAMES"}
    add("--columns", **names, help="map these columns only")
    add("--use", **names, help="map these too: text as categories, and seeming ids or dates")
    add("--categories", **names, help="map these as categories, though they hold numbers")
    add("--carry", **names, help="copy these to the output, and do not map them")
    either = argparse.BooleanOptionalAction
    add("--scale", action=either, help="standardise (default: a table with unlike columns)")
    add("--counts", action=either, help="prepare single-cell counts (default: 10x and raw h5ad)")
    add(
        "--missing",
        choices=("fill", "skip"),
        default="fill",
        help="fill gaps from the nearest row (the default), or give such rows no place",
    )


def _annotations(command: Any) -> None:
    summary = "a table of more columns, joined by a shared column or else by position"
    command.add_argument("--annotations", metavar="FILE", help=summary)


def _colours(command: Any) -> None:
    command.add_argument("--color", "--colour", metavar="COLUMN", help="colours the picture")
    command.add_argument("--title", help="of the picture")
    _annotations(command)


def _embed(command: Any) -> None:
    command.add_argument("-o", "--output", metavar="OUT", help=_OUTPUT)
    command.add_argument("--method", choices=METHODS, default="umap", help="(default: umap)")
    command.add_argument("--plot", action="append", default=[], metavar="FILE", help=_PICTURE)
    command.add_argument("--save-model", metavar="FILE", help="for transform; it holds the data")
    summary = "columns that the model keeps for transform --labels (default: those of classes)"
    command.add_argument("--keep-labels", action="append", metavar="NAMES", help=summary)
    _colours(command)
    add = command.add_argument_group("clusters").add_argument
    add("--cluster", action="store_true", help="add each row's cluster, its name and its stability")
    add("--resolution", type=float, metavar="FLOAT", help="larger gives more clusters (default: 1)")
    add("--name-by", metavar="COLUMN", help="name the clusters by the words in this column")
    _input(command)
    _features(command)
    group = command.add_argument_group("the method's parameters")
    for name, (kind, summary) in PARAMETERS.items():
        flags = flag(name), *["--seed"] * (name == "random_state")
        takes = (
            {"action": "store_true"}
            if kind is bool
            else {"type": kind, "metavar": kind.__name__.upper()}
        )
        group.add_argument(*flags, **takes, default=None, help=summary)


def _transform(command: Any) -> None:
    command.add_argument("model", metavar="MODEL", help="a file from --save-model or `save`")
    command.add_argument("-o", "--output", metavar="OUT", required=True, help=_OUTPUT)
    command.add_argument("--novelty", action="store_true", help="add it: above 1 is unfamiliar")
    summary = "give new rows these labels of their nearest training rows, with a confidence"
    command.add_argument("--labels", action="append", default=[], metavar="NAMES", help=summary)
    _new_rows(command)


def _update(command: Any) -> None:
    command.add_argument("model", metavar="MODEL", help="a file of a UMAP, which is replaced")
    command.add_argument("-o", "--output", metavar="OUT", help=f"the new rows' part of {_OUTPUT}")
    command.add_argument("--pin", action="store_true", help="keep the old rows exactly in place")
    command.add_argument("--save-model", metavar="FILE", help="write here, and leave MODEL alone")
    _new_rows(command)


def _new_rows(command: Any) -> None:
    command.add_argument("--device", default="cpu", help=PARAMETERS["device"][1])
    command.add_argument("--n-jobs", type=int, default=-1, help=PARAMETERS["n_jobs"][1])
    _input(command)


def _score(command: Any) -> None:
    _input(command)
    add = command.add_argument
    add("map", metavar="MAP", help=_MAP)
    add("-o", "--output", metavar="OUT", help="write the map again, with each row's reliability")
    add("--labels", metavar="COLUMN", help="also score how well the map parts these classes")
    add("--markers", metavar="GROUP", help="list what marks COLUMN=VALUE, or a page's selection")
    add("--model", metavar="FILE", help="take the features and the metric from this model")
    add("--metric", help="that the map was made with (default: euclidean)")
    add("--n-neighbors", type=int, default=15, metavar="INT", help="(default: 15)")
    add("--json", action="store_true", help="print the results as JSON")
    _annotations(command)
    _features(command)


def _plot(command: Any) -> None:
    command.add_argument("map", metavar="MAP", help=_MAP)
    command.add_argument("-o", "--output", metavar="OUT", required=True, help=_PICTURE)
    _colours(command)
    _reading(command)


def _demo(command: Any) -> None:
    summary = "the PNG to write (default: %(default)s)"
    command.add_argument("-o", "--output", default="unbend-demo.png", help=summary)


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="unbend", description=unbend.__doc__)
    root.add_argument("--version", action="version", version=f"unbend {unbend.__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_arguments, summary in (
        ("embed", _embed, "make the map of a file"),
        ("transform", _transform, "place new rows in a saved map"),
        ("update", _update, "add rows to a saved map, which makes room for them"),
        ("score", _score, "say how far a map can be trusted, and what marks a group in it"),
        ("plot", _plot, "draw a map, as a picture or as a page to explore"),
        ("demo", _demo, "map the digits and a Swiss roll, print times and scores, and draw them"),
    ):
        usage = {
            "embed": "INPUT -o OUT",
            "transform": "MODEL INPUT -o OUT",
            "update": "MODEL INPUT",
            "score": "INPUT MAP",
            "plot": "MAP -o OUT",
        }
        short = f"unbend {name} {usage[name]} [options]" if name in usage else None
        add_arguments(commands.add_parser(name, help=summary, description=summary, usage=short))
    return root
