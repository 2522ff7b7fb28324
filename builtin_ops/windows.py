"""Where a sliding window falls along one axis, for convolutions and pools."""

from ..jit import ceil_div


def window(size: int, filter: int, stride: int, dilation: int, padding: str) -> tuple[int, int]:
    """The number of window positions, and how far before the input the first one starts."""
    for name, value in (("filter size", filter), ("stride", stride), ("dilation", dilation)):
        if value < 1:
            raise ValueError(f"the {name} is {value}; it must be at least 1")
    span = (filter - 1) * dilation + 1
    if span >= 2**31:
        raise ValueError(f"a filter of {filter} with a dilation of {dilation} spans more than 2^31 positions")
    if padding == "SAME":
        count = ceil_div(size, stride)
        return count, max((count - 1) * stride + span - size, 0) // 2
    if padding != "VALID":
        raise ValueError(f"the padding is {padding}; it must be SAME or VALID")
    # LiteRT's division truncates, so a window that overhangs by less than two strides gives an empty output.
    if size - span + stride <= -stride:
        raise ValueError(f"a window of {span} does not fit in an axis of {size} without padding")
    return max((size - span) // stride + 1, 0), 0
