"""Chooses among the depthwise kernel, Winograd's, the one for narrow weights and the tiled product."""

import numpy as np

from ....ir import Encoded, Product
from ....jit.forking import fork_lock
from ..builder import Builder
from . import depthwise, numerics
from .matrix import bind_matrix


def lower_product(builder: Builder, product: Product) -> None:
    codes = product.weights.codes if isinstance(product.weights, Encoded) else None
    if codes and codes.bits == 16:
        product = product._replace(weights=product.weights.over(codes.stored))
    elif codes:
        with fork_lock:
            from . import narrow  # many models never need its kernels

        if narrow.suits(product, codes):
            return narrow.bind_narrow(builder, product, codes)
    if depthwise.suits(product):
        return depthwise.bind_depthwise(builder, product, numerics.choose(builder, product, depthwise=True))
    windows = [(axis.window, axis.stride, axis.dilation) for axis in product.axes]
    if windows == [(3, 1, 1)] * 2 and product.x.dtype == np.float32:
        with fork_lock:
            from . import winograd  # many models never need its kernels

        if winograd.suits(builder, product):
            return winograd.bind_winograd(builder, product, numerics.choose(builder, product, depthwise=False))
    bind_matrix(builder, product, numerics.choose_tiled(builder, product))
