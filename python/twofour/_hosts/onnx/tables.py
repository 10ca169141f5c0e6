"""Stores embeddings as int8 with a scale for each row, in standard operators."""

from collections.abc import Callable

import onnx_ir as ir

from twofour._base.arrays import Array
from twofour._base.table import Table
from twofour._hosts.onnx.graph import Editor, attribute, constant, inputs_of, is_a


def use_int8_tables(model: ir.Model, find: Callable[[Array], tuple[str, Table] | None]) -> None:
    """`find` gives the name and the codes of an embedding that has them."""
    editor = Editor(model)
    for node in [node for node in model.graph if is_a(node, "Gather")]:
        floats, rows = inputs_of(node, 2)
        weights = constant(floats)
        if weights is None or attribute(node, "axis", 0) != 0 or not (found := find(weights)):
            continue
        name, table = found
        [codes] = editor.add("Gather", [editor.constant(f"{name}.codes", table.codes), rows], node)
        [scales] = editor.add(
            "Gather", [editor.constant(f"{name}.scales", table.scales), rows], node
        )
        [widened] = editor.add("Cast", [codes], node, to=int(ir.DataType.FLOAT))
        editor.replace(node.outputs[0], editor.add("Mul", [widened, scales], node)[0])
    editor.finish()
