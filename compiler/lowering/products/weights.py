"""A product's constant weights, and what is made from them once."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from ....ir import Product
from ....jit import Array
from ..builder import Builder

T = TypeVar("T")


def stored_weights(product: Product) -> Array:
    """As [matrix, columns, *window, channels of a group]."""
    values = product.weights.data
    if product.x.dtype == np.float32 and values.dtype == np.uint8 and not product.blocks:
        values = values.view(np.int8)  # old dynamic-range models mislabel their signed weights
    return product.arranged(product.blocks.decode(values) if product.blocks else values)


def from_store(builder: Builder, product: Product, layout: Hashable, make: Callable[[], T]) -> T:
    """`make()`, shared with every product that reads the same weights in the same way."""
    sources = product.weights.array, *(product.blocks[1:] if product.blocks else ())
    reading = product.weights.shape, product.weight_axes, product.stacks is None, product.groups, product.x.dtype
    return builder.packed([array for array in sources if array is not None], (reading, layout), make)
