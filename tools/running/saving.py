"""Saves a run's outputs in the format that a file's name asks for."""

import colorsys
from pathlib import Path

import numpy as np

from ... import schema
from ...jit import Array
from ..files.writing import json_text, npy_bytes, npz_bytes, write_whole
from ..model_file.tensors import real_values, scale_of

Result = tuple[str, schema.Tensor, Array]


def check_format(path: Path, outputs: int) -> None:
    """Refuse before the run what would fail after it."""
    suffix = path.suffix.lower()
    if suffix == ".npy" and outputs != 1:
        raise ValueError(f"{path} can hold one array, and there are {outputs} outputs; use .npz, or choose an --output")
    if suffix not in (".npz", ".npy", ".json"):
        from ..files.pictures import is_picture

        if not is_picture(path):
            raise ValueError(f"cannot write {path}; name it .npz, .npy, .json or .png")


def save(path: Path, results: list[Result]) -> str:
    """Returns a note of what was saved."""
    is_quantized = any(scale_of(tensor) for _, tensor, _ in results)
    how = ", still quantized" * is_quantized
    match path.suffix.lower():
        case ".npz":
            content = npz_bytes({name: array for name, _, array in results})
        case ".npy":
            content = npy_bytes(results[0][2])
        case ".json":
            text = json_text({name: real_values(tensor, array) for name, tensor, array in results})
            content, how = f"{text}\n".encode(), ", dequantized" * is_quantized
        case _:
            content, how = _picture(path, results)
    write_whole(path, content)
    return f"saved {path}{how}"


def _picture(path: Path, results: list[Result]) -> tuple[bytes, str]:
    from ..files.pictures import picture_bytes

    for name, tensor, array in results:
        values = real_values(tensor, array)
        if (frames := as_frames(values)) is not None:
            pixels, how = as_pixels(np.concatenate(list(frames), axis=1))
            return picture_bytes(pixels, path), f": {name}, {how}" + ", the batch side by side" * (len(frames) > 1)
    shapes = ", ".join(f"{name} is {list(array.shape)}" for name, _, array in results)
    raise ValueError(f"cannot write {path}: no output has the shape of a picture ({shapes})")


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
        return values, "as it is"
    finite = values[np.isfinite(values)].astype(np.float64)
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if low >= 0 and high <= 1:
        low, high = 0, 1
    scaled = np.nan_to_num((values.astype(np.float64) - low) / (high - low or 1)).clip(0, 1)
    return np.rint(255 * scaled).astype(np.uint8), f"with {low:.4g} as black and {high:.4g} as white"


def _coloured(classes: Array) -> Array:
    """Class 0, the background, is black. Steps of the golden ratio keep neighbours' hues apart."""
    palette = [colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.7, 255 * bool(index)) for index in range(256)]
    return np.array(palette).astype(np.uint8).take(classes % 256, axis=0)
