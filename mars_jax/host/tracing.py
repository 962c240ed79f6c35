"""Pass a function to `jit` by what it computes now, and not by its identity.

`jit` reads a function's globals and closure only once, so it would go on using old weights.
"""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend import core

Numeric = jax.Array | np.ndarray | np.generic | int | float


def snapshot(function: Callable, *like: Any) -> Callable:
    """Trace a function for arguments like these, and return it as a pytree of its arrays.

    Snapshots that differ in those arrays alone have one structure, so they share compiled code.
    """
    is_data = all(isinstance(leaf, Numeric) for leaf in jax.tree.leaves(function))
    weights = function if is_data else None  # As a constant, a scalar would be compiled in.

    def call(weights: Any, *arguments: Any) -> Any:
        return (weights or function)(*arguments)

    traced, result = jax.make_jaxpr(call, return_shape=True)(weights, *like)
    digest = hashlib.sha256(str(traced).encode())
    for value in _inner_constants(traced.jaxpr):
        is_key = jax.dtypes.issubdtype(jax.typeof(value).dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(value) if is_key else value).tobytes())
    program = _Program(digest.hexdigest(), jax.tree.structure(result), traced.jaxpr)
    return jax.tree_util.Partial(program, list(traced.consts), jax.tree.leaves(weights))


@dataclasses.dataclass(frozen=True)
class _Program:
    digest: str
    structure: Any
    jaxpr: core.Jaxpr = dataclasses.field(compare=False, repr=False)

    def __call__(self, constants: list, *arguments: Any) -> Any:
        results = jax.core.eval_jaxpr(self.jaxpr, constants, *jax.tree.leaves(arguments))
        return self.structure.unflatten(map(jax.numpy.asarray, results))


def _inner_constants(jaxpr: core.Jaxpr) -> Iterator[Any]:
    """The values inside a program, which its printed form may leave out."""
    for equation in jaxpr.eqns:
        literals = (x.val for x in equation.invars if isinstance(x, core.Literal))
        yield from filter(np.ndim, literals)
        for part in jax.tree.leaves(list(equation.params.values())):
            if isinstance(part, core.ClosedJaxpr):
                yield from part.consts
                yield from _inner_constants(part.jaxpr)
            elif isinstance(part, core.Jaxpr):
                yield from _inner_constants(part)
