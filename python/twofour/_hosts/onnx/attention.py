"""Gives attention to the runtime's fused operator. Its own optimizer knows only the graphs that
older versions of PyTorch and transformers wrote.

    query -- heads --.
    key ---- heads -- MatMul -- scale -- + biases -- Softmax --.
    value -- heads --------------------------------------------- MatMul -- join the heads
"""

from typing import NamedTuple

import onnx_ir as ir

from twofour._hosts.onnx.graph import (
    RUNTIME,
    Editor,
    attribute,
    constant,
    is_a,
    maker,
    only_reader,
    sizes_of,
)

_BY_HEAD, _BY_HEAD_TURNED = (0, 2, 1, 3), (0, 2, 3, 1)


class _Scores(NamedTuple):
    product: ir.Node
    scale: float
    biases: tuple[ir.Value, ...]


def _before_heads(value: ir.Value | None, order: tuple[int, ...]) -> tuple[ir.Value, int] | None:
    """The [batch, length, width] that was cut into heads to give `value`, and their number."""
    axes = [0, 1, 2, 3]
    while turn := maker(value, "Transpose"):
        if len(permutation := attribute(turn, "perm", ())) != 4:
            return None
        axes, value = [permutation[axis] for axis in axes], turn.inputs[0]
    if tuple(axes) != order or not (cut := maker(value, "Reshape")) or not (whole := cut.inputs[0]):
        return None
    before, after = sizes_of(whole), sizes_of(cut.outputs[0])
    if not before or not after or len(before) != 3 or before[:2] != after[:2]:
        return None
    is_float = whole.dtype == ir.DataType.FLOAT
    return (whole, after[2]) if is_float and isinstance(after[2], int) else None


def _scores(value: ir.Value | None) -> _Scores | None:
    if product := maker(value, "MatMul"):
        return _Scores(product, 1.0, ())
    if node := maker(value, "Add"):
        for ours, bias in (node.inputs, node.inputs[::-1]):
            if bias is not None and (found := _scores(ours)):
                return found._replace(biases=(*found.biases, bias))
    elif node := maker(value, "Mul", "Div"):
        factor, found = constant(node.inputs[1]), _scores(node.inputs[0])
        if found and not found.biases and factor is not None and factor.size == 1 and factor.any():
            power = 1 if node.op_type == "Mul" else -1
            return found._replace(scale=found.scale * factor.item() ** power)
    return None


def _made_from(source: ir.Value) -> set[ir.Value]:
    """All that is computed from its values, before any product."""
    found = {source}
    for node in source.graph or ():
        if not is_a(node, "MatMul", "Shape") and found.intersection(node.inputs):
            found.update(node.outputs)
    return found


class _Biases:
    """Each is made once, for all the layers."""

    def __init__(self, editor: Editor, padding_mask: str | None) -> None:
        self._editor, self._sums = editor, dict[tuple[ir.Value, ...], ir.Value]()
        self._masks, self._padding = set[ir.Value](), None
        for mask in (value for value in editor.graph.inputs if value.name == padding_mask):
            self._masks = _made_from(mask)
            [self._padding] = editor.add("Cast", [mask], editor.graph[0], to=int(ir.DataType.INT32))

    def _sum(self, terms: tuple[ir.Value, ...], before: ir.Node) -> ir.Value:
        if len(terms) > 1 and terms not in self._sums:
            [self._sums[terms]] = self._editor.add(
                "Add", [self._sum(terms[:-1], before), terms[-1]], before
            )
        return self._sums.get(terms, terms[0])

    def inputs_for(self, biases: tuple[ir.Value, ...], before: ir.Node) -> list[ir.Value | None]:
        """The operator's mask of keys, and its bias."""
        others = tuple(bias for bias in biases if bias not in self._masks)
        return [
            self._padding if others != biases else None,
            self._sum(others, before) if others else None,
        ]


def _fuse(editor: Editor, softmax: ir.Node, biases: _Biases) -> None:
    scores, mixed = _scores(softmax.inputs[0]), only_reader(softmax.outputs[0], "MatMul")
    turn = mixed and only_reader(mixed.outputs[0], "Transpose")
    join = turn and only_reader(turn.outputs[0], "Reshape")
    if not (scores and mixed and turn and join) or attribute(softmax, "axis") not in (-1, 3):
        return
    query = _before_heads(scores.product.inputs[0], _BY_HEAD)
    key = _before_heads(scores.product.inputs[1], _BY_HEAD_TURNED)
    value = _before_heads(mixed.inputs[1], _BY_HEAD)
    if not (query and key and value) or tuple(attribute(turn, "perm", ())) != _BY_HEAD:
        return
    shape = sizes_of(query[0]) or []
    if {query[1], key[1], value[1]} != {query[1]} or any(
        sizes_of(one) != shape for one in (key[0], value[0], join.outputs[0])
    ):
        return
    # The operator repeats a bias over batches and heads, but not over queries.
    if any((sizes_of(bias) or [])[2:] != [shape[1]] * 2 for bias in scores.biases):
        return

    [output] = editor.add(
        f"{RUNTIME}:MultiHeadAttention",
        [query[0], key[0], value[0], None, *biases.inputs_for(scores.biases, join)],
        join,
        num_heads=query[1],
        scale=scores.scale,
        mask_filter_value=-1e30,  # the default would not hide a key from every score
    )
    editor.replace(join.outputs[0], output)


def fuse_attention(model: ir.Model, padding_mask: str | None = None) -> None:
    """`padding_mask` names an input whose zeros hide keys. The caller knows that a bias which is
    made from it does nothing else."""
    editor = Editor(model)
    biases = _Biases(editor, padding_mask)
    for softmax in [node for node in model.graph if is_a(node, "Softmax")]:
        _fuse(editor, softmax, biases)
    editor.finish()
