"""Frozen dataclasses as pytrees that `jax.export` and `flax.serialization` can store."""

import copy
import dataclasses
import json
from collections.abc import Iterable
from types import ModuleType
from typing import Any, TypeVar

import jax
import numpy as np
from flax import serialization

from mars_jax.migrations.states import with_new_names

Class = TypeVar("Class", bound=type)
Node = TypeVar("Node")


def static(**options: Any) -> Any:
    """A field that is part of the compiled code, not of its data."""
    return dataclasses.field(metadata={"pytree_node": False}, **options)


def fields_of(node: Any, cls: type | None = None) -> dict[str, Any]:
    """A dataclass's fields by name, or only those of a base class. Nothing is copied."""
    return {field.name: getattr(node, field.name) for field in dataclasses.fields(cls or node)}


def register(cls: Class) -> Class:
    """Make a dataclass a pytree, which JAX rebuilds without calling the constructor.

    The constructors of levels and params check their values, and JAX fills a tree with stand-ins.
    """
    fields = dataclasses.fields(cls)
    data = tuple(field.name for field in fields if field.metadata.get("pytree_node", True))
    meta = tuple(field.name for field in fields if field.name not in data)
    keys = tuple(map(jax.tree_util.GetAttrKey, data))

    def flatten(node: Any) -> tuple[list, tuple]:
        return [getattr(node, name) for name in data], tuple(getattr(node, name) for name in meta)

    def flatten_with_keys(node: Any) -> tuple[list, tuple]:
        children, fixed = flatten(node)
        return list(zip(keys, children, strict=True)), fixed

    def unflatten(fixed: tuple, children: Any) -> Any:
        node: Any = object.__new__(cls)
        for name, value in zip(meta + data, (*fixed, *children), strict=True):
            object.__setattr__(node, name, value)
        return node

    def store(node: Any) -> dict[str, Any]:
        return {name: serialization.to_state_dict(getattr(node, name)) for name in data}

    def restore(node: Any, stored: dict[str, Any]) -> Any:
        values: dict[str, Any] = dict.fromkeys(data) | with_new_names(cls, stored)
        for name in data:
            if values[name] is not None:
                like = getattr(node, name)
                values[name] = serialization.from_state_dict(like, values[name], name)
        restored = unflatten(flatten(node)[1], [values[name] for name in data])
        return copy.copy(restored)  # Copying runs the migrations of pickles.

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    jax.export.register_pytree_node_serialization(
        cls,
        serialized_name=f"mars_jax.{cls.__name__}",
        serialize_auxdata=lambda fixed: json.dumps(fixed).encode(),
        deserialize_auxdata=lambda text: as_tuples(json.loads(bytes(text))),
    )
    serialization.register_serialization_state(cls, store, restore)
    return cls


def as_tuples(value: Any) -> Any:
    """Turn JSON's lists into tuples, which can be hashed."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def is_traced(tree: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_array(value: object) -> bool:
    """Whether it is an array, traced or not, and no stand-in for one."""
    return isinstance(value, np.ndarray | np.generic | jax.Array)


def is_concrete(value: object) -> bool:
    """Whether it is an array with values, and not a tracer, a shape or an axis of `vmap`."""
    return is_array(value) and not is_traced(value)


def has_values(tree: object) -> bool:
    """Whether all its leaves are concrete arrays."""
    return all(map(is_concrete, jax.tree.leaves(tree)))


def on_device(tree: Node) -> Node:
    """Arrays that a traced index can read. They stay concrete even while something is traced."""
    with jax.ensure_compile_time_eval():
        return jax.tree.map(jax.numpy.asarray, tree)


def array_module(tree: object) -> ModuleType:
    """Choose NumPy, which keeps the work on the host, unless something in the tree is traced."""
    return jax.numpy if is_traced(tree) else np


def select(condition: jax.Array, if_true: Node, if_false: Node) -> Node:
    return jax.tree.map(lambda *pair: jax.numpy.where(condition, *pair), if_true, if_false)


def nbytes(tree: object) -> int:
    """The size of all its arrays, which may be shapes from `jax.eval_shape`."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def take(tree: Node, index: Any) -> Node:
    """Index the leading axis of every array."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def stack_on_host(trees: Iterable[Node]) -> Node:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
