"""Turns an output into pixels, and says how to read them."""

import colorsys

import numpy as np

from ...jit import Array

_GAP_GREY = 128


def as_frames(values: Array) -> Array | None:
    """As batch, height, width and channels."""
    if values.dtype.kind not in "biuf" or not values.size:
        return None
    match values.shape:
        case (_, 1 | 3, height, width) if min(height, width) > 4:
            frames = values.transpose(0, 2, 3, 1)
        case (_, _, _, _):
            frames = values
        case (height, _, 1 | 3 | 4) if height > 1:
            frames = values[None]
        case (_, _, _):
            frames = values[..., None]
        case (_, _):
            frames = values[None, ..., None]
        case _:
            return None
    return frames if min(frames.shape[1:3]) > 1 else None


def as_pixels(values: Array) -> tuple[Array, str]:
    if values.shape[-1] not in (1, 3, 4):
        return _coloured(values.argmax(-1)), "a colour for the best class at each place"
    if values.dtype in (np.int32, np.int64) and values.shape[-1] == 1:
        return _coloured(values[..., 0]), "a colour for each class"
    if values.dtype == np.uint8:
        return values, "with 0 as black and 255 as white"
    finite = values[np.isfinite(values)].astype(np.float64)
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if low >= 0 and high <= 1:
        low, high, how = 0, 1, "with 0 as black and 1 as white"
    elif low == high:
        low, high, how = low - 1, high + 1, f"all grey, as every value is {low:.4g}, which is outside 0 to 1"
    else:
        how = f"rescaled, as its values go outside 0 to 1: {low:.4g} is black and {high:.4g} is white"
    if finite.size < values.size:
        how += f"; {values.size - finite.size} values are NaN (black) or infinite"
    scaled = np.nan_to_num((values.astype(np.float64) - low) / (high - low)).clip(0, 1)
    return np.rint(255 * scaled).astype(np.uint8), how


def _coloured(classes: Array) -> Array:
    """Class 0, the background, is black. Steps of the golden ratio keep neighbours' hues apart."""
    palette = [colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.7, 255 * bool(index)) for index in range(256)]
    return np.array(palette).astype(np.uint8).take(classes % 256, axis=0)


def tiled(pictures: Array, columns: int) -> Array:
    """With grey lines between them."""
    framed = np.pad(pictures, ((0, -len(pictures) % columns), (1, 0), (1, 0), (0, 0)), constant_values=_GAP_GREY)
    _, height, width, channels = framed.shape
    rows = framed.reshape(-1, columns, height, width, channels).swapaxes(1, 2)
    return rows.reshape(-1, columns * width, channels)[1:, 1:]


def layout(shape: tuple[int, ...], frames: Array) -> str:
    """How `as_frames` took the shape, which is a guess."""
    count, height, width, channels = frames.shape
    what = f"a batch of {count} pictures" if count > 1 else "one picture"
    colours = {1: "grey", 3: "RGB", 4: "RGBA"}.get(channels, f"{channels} classes")
    rows = ", where a batch of vectors has one on each row" * (len(shape) == 2)
    return f"{list(shape)} taken as {what} of {width}x{height} in {colours}{rows}"
