"""Attention as a custom op."""

from ...builtin_ops.attention import attention
from ...opkit import define

OPS = [define("odml.scaled_dot_product_attention", lambda node: attention(node, node.options.raw), types="float32")]
