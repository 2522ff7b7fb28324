"""Chooses among the depthwise kernel, Winograd's and the tiled product."""

from ....ir import Product
from ..builder import Builder
from . import depthwise, numerics, winograd
from .matrix import bind_matrix


def lower_product(builder: Builder, product: Product) -> None:
    if depthwise.suits(product):
        depthwise.bind_depthwise(builder, product, numerics.choose(builder, product, depthwise=True))
    elif winograd.suits(builder, product):
        winograd.bind_winograd(builder, product, numerics.choose(builder, product, depthwise=False))
    else:
        bind_matrix(builder, product, numerics.choose(builder, product, depthwise=False))
