"""Exports a compact model by running its steps on a value that notes what NumPy is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import TensorProto, helper, numpy_helper

_OPSET, _IR_VERSION = 18, 8  # of 2022, which every runtime in use knows
_ELEMENTWISE = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.maximum: "Max",
    np.minimum: "Min",
    np.less: "Less",
    np.greater: "Greater",
    np.isnan: "IsNaN",
    np.rint: "Round",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.sin: "Sin",
    np.matmul: "MatMul",
}


@dataclass
class _Graph:
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)

    def name_of(self, value: Any, dtype: Any = float) -> str:
        if isinstance(value, _Traced):
            return value.name
        array, name = np.asarray(value, dtype), f"constant{len(self.constants)}"
        if (
            dtype is float
            and array.ndim == 2
            and (abs(array) < 2**15).all()
            and (array % 1 == 0).all()
        ):
            small = np.int8 if (abs(array) < 2**7).all() else np.int16
            return self.node("Cast", self.name_of(array, small), to=TensorProto.DOUBLE).name
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> "_Traced":
        names = [x if isinstance(x, str) else self.name_of(x) for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"value{len(self.nodes)}"], **attributes))
        return _Traced(self, self.nodes[-1].output[0])


class _Traced(NDArrayOperatorsMixin):
    def __init__(self, graph: _Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def __array_ufunc__(self, function: Any, _: str, *inputs: Any, **__: Any) -> Any:
        return self.graph.node(_ELEMENTWISE[function], *inputs)

    def __array_function__(self, function: Any, _: Any, inputs: Any, keywords: Any) -> Any:
        graph, axis = self.graph, keywords.get("axis")
        if function is np.where:
            return graph.node("Where", *inputs)
        if function is np.concatenate:
            return graph.node("Concat", *inputs[0], axis=axis)
        if function is np.cumsum:
            return graph.node("CumSum", self, graph.name_of(axis, np.int64))
        reduction = {np.sum: "ReduceSum", np.max: "ReduceMax"}[function]
        keeps = keywords.get("keepdims", 0)
        return graph.node(reduction, self, graph.name_of([axis], np.int64), keepdims=int(keeps))

    def __getitem__(self, axes: tuple[slice | None, ...]) -> Any:
        return self.graph.node("Unsqueeze", self, self.graph.name_of([axes.index(None)], np.int64))

    def take(self, indices: Any, axis: int) -> Any:
        return self.graph.node("Gather", self, self.graph.name_of(indices, np.int64), axis=axis)

    def rows_of(self, table: Any) -> Any:
        return self.graph.node("Gather", table, self.graph.node("Cast", self, to=TensorProto.INT64))

    def least(self, count: int) -> tuple[Any, Any]:
        values = self.graph.node("TopK", self, self.graph.name_of([count], np.int64), largest=0)
        self.graph.nodes[-1].output.append(places := f"{values.name}_places")
        return values, _Traced(self.graph, places)


def exported(function: Callable[[Any], Any], n_features: int, n_components: int) -> bytes:
    """`function` takes rows to their positions and their novelty."""
    results = dict(
        zip(("positions", "novelty"), function(_Traced(graph := _Graph(), "rows")), strict=True)
    )
    graph.nodes += [helper.make_node("Identity", [x.name], [name]) for name, x in results.items()]
    rows, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["n", *columns])
        for name, columns in {
            "rows": [n_features],
            "positions": [n_components],
            "novelty": [],
        }.items()
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "unbend", [rows], outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    onnx.checker.check_model(model)
    return model.SerializeToString()
