"""Small questions about a graph, and edits to it."""

import itertools
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from twofour._base.arrays import Array

RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators


def is_a(node: ir.Node | None, *kinds: str) -> bool:
    return node is not None and node.op_type in kinds and node.domain in ("", RUNTIME)


def inputs_of(node: ir.Node, count: int) -> list[Any]:
    """With None for each that is left out."""
    return [*node.inputs, *[None] * count][:count]


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def constant(value: ir.Value | None) -> Array | None:
    """None also for an initializer that a caller may override."""
    if value is None or value.is_graph_input():
        return None
    tensor = ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def maker(value: ir.Value | None, *kinds: str) -> ir.Node | None:
    """The node that makes `value`, if it is of one of these kinds."""
    node = None if value is None else value.producer()
    return node if is_a(node, *kinds) else None


def only_reader(value: ir.Value, *kinds: str) -> ir.Node | None:
    """The one place where `value` goes, if that is a node of one of these kinds."""
    if len(uses := tuple(value.uses())) != 1 or value.is_graph_output():
        return None
    node = uses[0].node
    return node if is_a(node, *kinds) and node.graph is value.graph else None


def other_input(node: ir.Node, value: ir.Value) -> Any:
    return node.inputs[node.inputs[0] is value]


def sizes_of(value: ir.Value) -> list[int | str] | None:
    """Numbers and the names of dynamic axes, if all are known."""
    if value.shape is None or value.shape.has_unknown_dim():
        return None
    return [size if isinstance(size, int) else str(size) for size in value.shape]


class Editor:
    def __init__(self, model: ir.Model) -> None:
        self.model, self.graph = model, model.graph
        self._names = set(ir.convenience.create_value_mapping(self.graph))
        self._names.update(node.name or "" for node in self.graph)

    def _new_name(self, wanted: str) -> str:
        numbered = (f"{wanted}_{number}" for number in itertools.count(2))
        name = next(one for one in itertools.chain([wanted], numbered) if one not in self._names)
        self._names.add(name)
        return name

    def constant(self, name: str, array: Array) -> ir.Value:
        name = self._new_name(name)
        tensor = ir.tensor(array, name=name)
        value = ir.val(name, tensor.dtype, array.shape, const_value=tensor)
        self.graph.register_initializer(value)
        return value

    def add(
        self,
        kind: str,
        inputs: Sequence[ir.Value | None],
        before: ir.Node,
        name: str = "",
        outputs: int = 1,
        **attributes: Any,
    ) -> Sequence[ir.Value]:
        """`kind` is OPERATOR or DOMAIN:OPERATOR."""
        domain, _, kind = kind.rpartition(":")
        name = self._new_name(name or kind)
        given = list(inputs)
        while given[-1] is None:
            given.pop()
        results = [ir.Value(name=self._new_name(f"{name}.output")) for _ in range(outputs)]
        node = ir.node(kind, given, attributes, domain=domain, outputs=results, name=name)
        self.graph.insert_before(before, node)
        if domain:
            self.model.opset_imports.setdefault(domain, 1)
        return results

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """`new` takes its name too, which may be that of an output."""
        name, old.name = old.name, self._new_name("replaced")
        new.name, new.type, new.shape = name, old.type, old.shape
        ir.convenience.replace_all_uses_with(old, new, replace_graph_outputs=True)

    def finish(self) -> None:
        from onnx_ir.passes.common import RemoveUnusedNodesPass

        RemoveUnusedNodesPass()(self.model)
        self.graph.sort()
