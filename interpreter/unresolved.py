"""The error for ops that nobody supplies. It shows what each must do, and the code to start from."""

import keyword
import reprlib
from collections.abc import Iterator, Sequence

from ..opkit import Node, Options, Tensor
from ..opkit.errors import printable
from ..opkit.node import site_of
from .resolver import Resolver

_ACCELERATORS = {"edgetpu-custom-op": "a Coral Edge TPU", "ethos-u": "an Arm Ethos-U NPU"}
_MOST_LISTED = 24  # tensors or options of one node

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60


def unresolved_error(nodes: Sequence[Node], resolver: Resolver) -> RuntimeError:
    by_name: dict[str, list[Node]] = {}
    for node in nodes:
        by_name.setdefault(node.name, []).append(node)
    by_kind: dict[str, list[str]] = {"custom": [], "builtin": []}
    for name, (first, *_) in by_name.items():
        by_kind["custom" if site_of(first).spec.is_custom else "builtin"].append(printable(name))
    found = (f"Encountered unresolved {kind} op: {', '.join(names)}." for kind, names in by_kind.items() if names)
    lines = [" ".join(found)]
    if accelerators := [_ACCELERATORS[name] for name in by_name if name in _ACCELERATORS]:
        lines += [
            f"This file was compiled for {accelerators[0]}: its layers are now that accelerator's machine code, "
            "which no CPU can run. Use the original .tflite file, from before that compiler."
        ]
        return RuntimeError("\n".join(lines))
    for first, *others in by_name.values():
        lines += ["", f"{first!r}, version {first.version}" + f", and {len(others)} more like it" * bool(others)]
        lines += [f"  {line}" for line in _facts(first, resolver)]
    lines += [f"\n{failure}" for failure in resolver.plugin_failures]
    lines += ["", "Write it in NumPy, and pass it in Interpreter(custom_ops=[...]) or with --ops FILE:", ""]
    lines += ["    import numpy as np", "    from litejit import custom_op"]
    for number, (first, *_) in enumerate(by_name.values(), 1):
        lines += ["", *(f"    {line}" for line in _skeleton(first, f"op{number}" if len(by_name) > 1 else "my_op"))]
    return RuntimeError("\n".join(lines))


def _option_names(options: Options) -> list[str] | None:
    """None if the options are not a map."""
    try:
        return list(options)[:_MOST_LISTED]
    except ValueError:
        return None


def _describe(tensor: Tensor | None) -> str:
    if tensor is None:
        return "left out"
    notes = ", quantized" * bool(tensor.quantization) + ", constant" * tensor.is_constant
    return f"{_brief.repr(tensor.name)} {tensor.type.lower()} {list(tensor.shape)}{notes}"


def _facts(node: Node, resolver: Resolver) -> Iterator[str]:
    for side, tensors in (("input", node.inputs), ("output", node.outputs)):
        yield from (f"{side} {at}: {_describe(tensor)}" for at, tensor in enumerate(tensors[:_MOST_LISTED]))
        if len(tensors) > _MOST_LISTED:
            yield f"... of {len(tensors)} {side}s"
    names = _option_names(node.options)
    if names is None:
        yield f"options: {len(node.options.raw)} raw bytes, {_brief.repr(node.options.raw)}"
    for name in names or ():
        yield f"option {printable(name[:60])}: {printable(_brief.repr(node.options[name]))}"
    if versions := resolver.known_versions(site_of(node).spec):
        yield f"There is an op of this name, but only for version {', '.join(map(str, versions))}."


def _skeleton(node: Node, function_name: str) -> list[str]:
    """People paste this and run it, so the model's text appears only as a string literal or a plain identifier."""
    inputs = [f"x{at}" for at in range(len(node.inputs))]
    first_left_out = node.inputs.index(None) if None in node.inputs else len(inputs)
    parameters = [*inputs[:first_left_out], *(f"{name}=None" for name in inputs[first_left_out:])]
    if len(inputs) > _MOST_LISTED:
        parameters = ["*inputs"]
    names = _option_names(node.options)
    taken = {*inputs, "inputs", "node", "np", "__debug__"}
    usable = [name for name in names or () if name.isascii() and name.isidentifier() and not keyword.iskeyword(name)]
    keywords = [name for name in usable if name not in taken]
    if names is None or len(keywords) < len(names) or any(each and each.quantization for each in node.inputs):
        keywords.append("node")
    if keywords and "*inputs" not in parameters:
        parameters.append("*")
    results = ", ".join(f"{output.dtype} array" for output in node.outputs[:_MOST_LISTED]) or "nothing"
    return [
        f"@custom_op({node.name!a})",
        f"def {function_name}({', '.join(parameters + keywords)}):",
        f"    raise NotImplementedError  # return {results}",
    ]
