"""Fits what the user gave to an input tensor, and says in `notes` all that was done to it."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ... import schema
from ...jit import Array
from ..model_file.metadata import InputHints
from ..model_file.tensors import is_float, scale_of


@dataclass(frozen=True)
class Media:
    """The user's word on pictures and sound, which overrides the model's metadata."""

    pixels: tuple[float, float] | None = None  # what black and white become
    rate: int | None = None


def fit_array(array: Array, tensor: schema.Tensor, notes: list[str]) -> Array:
    return _typed(_shaped(array, tensor, notes), tensor, notes)


def fit_picture(path: Path, tensor: schema.Tensor, hints: InputHints, media: Media, notes: list[str]) -> Array:
    from ..files.pictures import read_picture

    match tensor.shape:
        case (*batch, height, width, 1 | 3 | 4 as channels) if len(batch) < 2 and min(height, width) > 1:
            first = False
        case (*batch, 1 | 3 as channels, height, width) if len(batch) < 2 and min(height, width) > 1:
            first = True
        case (height, width) if min(height, width) > 1:
            batch, channels, first = [], 1, False
        case _:
            raise ValueError(f"it is a picture, and the input's shape {list(tensor.shape)} is not that of one")
    pixels = _scaled_pixels(read_picture(path, height, width, channels, notes), tensor, hints, media, notes)
    if first and channels > 1:
        notes.append("channels moved first")
        pixels = pixels.transpose(2, 0, 1)
    if batch and batch[0] > 1:
        notes.append(f"repeated to fill the batch of {batch[0]}")
    return _typed(np.broadcast_to(pixels.reshape(tensor.shape[len(batch) :]), tensor.shape), tensor, notes)


def _scaled_pixels(pixels: Array, tensor: schema.Tensor, hints: InputHints, media: Media, notes: list[str]) -> Array:
    takes_real_values = is_float(tensor.dtype) or scale_of(tensor) is not None
    if media.pixels:
        low, high = media.pixels
        notes.append(f"pixels scaled to {low:g}..{high:g}")
        return low + pixels * ((high - low) / 255)
    if takes_real_values and all(hints.std) and {len(hints.mean), len(hints.std)} <= {1, pixels.shape[-1]}:
        mean, std = (", ".join(f"{value:g}" for value in values) for values in (hints.mean, hints.std))
        notes.append(f"pixels normalized with mean {mean} and std {std}, as the model's metadata says")
        return np.asarray((pixels - np.array(hints.mean)) / np.array(hints.std))
    hint = "as the model names no range (set one with --pixels)"
    if tensor.dtype == np.int8:
        notes.append(f"pixels stored as -128..127, {hint}")
        return (pixels.astype(np.int16) - 128).astype(np.int8)
    if tensor.dtype == np.uint8 or not takes_real_values:
        notes.append(f"pixels stored as 0..255, {hint}")
        return pixels
    notes.append(f"pixels scaled to 0..1, {hint}")
    return pixels / 255


def fit_sound(path: Path, tensor: schema.Tensor, hints: InputHints, media: Media, notes: list[str]) -> Array:
    from ..files.sound import read_sound

    is_pcm = tensor.dtype == np.int16 and not scale_of(tensor)
    if sum(size > 1 for size in tensor.shape) != 1 or not (is_pcm or is_float(tensor.dtype) or scale_of(tensor)):
        raise ValueError(f"it is sound, and the input ({tensor.type.lower()} {list(tensor.shape)}) is not a waveform")
    samples = read_sound(path, math.prod(tensor.shape), media.rate or hints.sample_rate, notes).reshape(tensor.shape)
    if is_pcm:
        notes.append("samples stored as 16-bit PCM")
        return np.array(np.clip(np.rint(samples * 32768), -32768, 32767), np.int16)
    notes.append("samples scaled to -1..1")
    return _typed(samples, tensor, notes)


def _shaped(array: Array, tensor: schema.Tensor, notes: list[str]) -> Array:
    given, wanted = array.shape, tensor.shape
    if given == wanted:
        return array
    # The batch may change in any model, and other sizes where the model leaves them open.
    pattern = (-1, *(tensor.shape_signature or wanted)[1:])[: len(wanted)]
    long_axes, wanted_axes = ([size for size in shape if size != 1] for shape in (given, wanted))
    candidates = [given, (1, *given), (*given, 1), tuple(long_axes)]
    if len(given) == 2 and len(wanted) > 2 and given[1] == math.prod(wanted[1:]):
        candidates.append((given[0], *wanted[1:]))  # a flattened example on each row
    if long_axes == wanted_axes or (len(long_axes) == 1 and array.size == math.prod(wanted)):
        candidates.insert(int(len(given) == len(wanted) and -1 in pattern[1:]), wanted)
    for shape in candidates:
        if len(shape) == len(pattern) and all(size in (-1, have) for size, have in zip(pattern, shape)):
            if shape != given:
                notes.append(f"reshaped from {list(given)} to {list(shape)}")
            if shape != wanted:
                notes.append(f"the input is resized from {list(wanted)} to {list(shape)}")
            return array.reshape(shape)
    raise ValueError(f"its shape is {list(given)}, and the input needs {list(tensor.shape_signature or wanted)}")


def _typed(array: Array, tensor: schema.Tensor, notes: list[str]) -> Array:
    dtype, name = tensor.dtype, tensor.type.lower()
    if dtype.hasobject != (array.dtype.kind in "OSU"):
        raise ValueError(f"it holds {'numbers' if dtype.hasobject else 'text'}, and the input is {name}")
    if dtype.hasobject:
        texts = [item if isinstance(item, bytes) else str(item).encode() for item in array.ravel().tolist()]
        return np.array(texts, object).reshape(array.shape)
    if array.dtype.newbyteorder("=") == dtype:
        return np.array(array, dtype, order="C")
    if not (array.dtype.kind in "biu" or is_float(array.dtype) or array.dtype.kind == dtype.kind == "c"):
        raise ValueError(f"it holds {array.dtype}, and the input is {name}")
    if single := scale_of(tensor):
        return _quantized(array, dtype, *single, notes)
    with np.errstate(all="ignore"):
        converted = np.array(array, order="C").astype(dtype)
        rounds = is_float(dtype) or dtype.kind == "c"
        lost = np.isfinite(array) & ~np.isfinite(converted) if rounds else converted != array
    if lost.any():
        raise ValueError(f"it holds {array[lost].flat[0]}, which does not fit in {name}")
    if array.dtype not in (np.float64, np.int64):  # these are just Python's numbers
        notes.append(f"converted from {array.dtype} to {name}")
    return converted


def _quantized(array: Array, dtype: np.dtype[np.integer], scale: float, zero_point: int, notes: list[str]) -> Array:
    if np.isnan(array).any():
        raise ValueError("it holds NaN, which cannot be quantized")
    limits, ratio = np.iinfo(dtype), array.astype(np.float64) / scale
    steps = np.trunc(ratio + np.copysign(0.5, ratio)) + zero_point
    notes.append(f"quantized to {dtype} with scale {scale:.6g} and zero point {zero_point}")
    # A range such as -1..1 commonly ends one step past the type's.
    if clipped := np.count_nonzero((steps < limits.min - 1) | (steps > limits.max + 1)):
        low, high = ((limit - zero_point) * scale for limit in (limits.min, limits.max))
        notes.append(f"{clipped} of {array.size} values were outside {low:.4g}..{high:.4g} and were clipped")
    return np.array(np.clip(steps, limits.min, limits.max), dtype, order="C")
