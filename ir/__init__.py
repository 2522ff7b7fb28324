"""Private: what Prepare describes, passes rewrite and lowering reads."""

from .attention import Attention, Rotary, Strided
from .elementwise import Elementwise, Term
from .movement import Copy, Corner, Join, Layout, ReplaceRow, Shift, Split
from .outline import Effects, Outline, Pending, Role
from .product import Axis, Product
from .reductions import Norm, Pool, Reduce, RowOp
from .regions import BatchSlices, If, Instruction, Once, Opaque, Region, While
from .values import Blocks, Codes, Encoded, Value

__all__ = [
    "Attention",
    "Axis",
    "BatchSlices",
    "Blocks",
    "Codes",
    "Copy",
    "Corner",
    "Effects",
    "Elementwise",
    "Encoded",
    "If",
    "Instruction",
    "Join",
    "Layout",
    "Norm",
    "Once",
    "Opaque",
    "Outline",
    "Pending",
    "Pool",
    "Product",
    "Reduce",
    "Region",
    "ReplaceRow",
    "Role",
    "Rotary",
    "RowOp",
    "Shift",
    "Split",
    "Strided",
    "Term",
    "Value",
    "While",
]
