"""Fits what the user gave to a tensor, and says in `notes` all that was done to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ... import schema
from ...jit import Array
from ..model_file.metadata import InputHints
from ..model_file.tensors import is_float, outside, real_range, scale_of, stored_values

Values = Literal["stored", "real"]


@dataclass(frozen=True)
class Reading:
    """The user's word on how to read what they gave, which overrides the model's metadata."""

    pixels: tuple[float, float] | None = None  # what black and white become
    rate: int | None = None
    values: Values | None = None  # what the numbers for a quantized tensor are
    columns: str | Sequence[str] | None = None  # of a table, in the model's order
    quantizes: bool = True  # or else real values stay float32

    def __post_init__(self) -> None:
        if self.values not in (None, "stored", "real"):
            raise ValueError(f"values must be 'stored' or 'real', not {self.values!r}")

    @property
    def column_names(self) -> list[str]:
        names = self.columns.split(",") if isinstance(self.columns, str) else self.columns
        return [] if names is None else [str(name).strip() for name in names]


def fit_array(array: Array, tensor: schema.Tensor, reading: Reading, notes: list[str]) -> Array:
    array = _shaped(array, tensor, notes)
    array = signed(array, tensor, reading.values, notes)
    return _fitted(array, tensor, are_real(array, tensor, reading.values, notes), reading, notes)


def signed(array: Array, tensor: schema.Tensor, values: Values | None, notes: list[str]) -> Array:
    """Firmware often prints the bytes of an int8 tensor without their sign."""
    if values != "stored" or not _are_unsigned_bytes(array, tensor):
        return array
    notes.append("read 128 to 255 as the bytes of -128 to -1")
    return array.astype(np.uint8).view(np.int8)


def _are_unsigned_bytes(array: Array, tensor: schema.Tensor) -> bool:
    is_whole = tensor.dtype == np.int8 and array.dtype.kind in "iu"
    return bool(is_whole and array.min(initial=0) == 0 and 127 < int(array.max(initial=0)) < 256)


def are_real(
    array: Array, tensor: schema.Tensor, values: Values | None, notes: list[str], flag: str = "--values"
) -> bool:
    """Whether they are real values for a quantized tensor, and not those that it stores."""
    if not scale_of(tensor) or not (array.dtype.kind in "biu" or is_float(array.dtype)):
        return False
    limits, (low, high) = np.iinfo(tensor.dtype), real_range(tensor)
    numbers = array.astype(np.float64)
    if values:
        why = "as asked"
    elif array.dtype.newbyteorder("=") == tensor.dtype:
        values, why = "stored", f"as they are {tensor.dtype}"
    elif _are_unsigned_bytes(array, tensor):
        values, why = "real", f"but they could be int8's bytes without their sign; if they are, give {flag} stored"
    elif not ((numbers == np.rint(numbers)) & (numbers >= limits.min) & (numbers <= limits.max)).all():
        values, why = "real", f"as {tensor.dtype} cannot store them"
    elif outside(numbers, tensor).any():
        values, why = "stored", f"as they fit {tensor.dtype} and not the real range, {low:.4g} to {high:.4g}"
    else:
        values, why = "real", f"but they could be stored ones; if they are, give {flag} stored"
    notes.append(f"taken as {values} values, {why}")
    return values == "real"


def fit_picture(path: Path, tensor: schema.Tensor, hints: InputHints, reading: Reading, notes: list[str]) -> Array:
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
    pixels = _scaled_pixels(read_picture(path, height, width, channels, notes), tensor, hints, reading, notes)
    if first and channels > 1:
        notes.append("channels moved first")
        pixels = pixels.transpose(2, 0, 1)
    if batch and batch[0] > 1:
        notes.append(f"repeated to fill the batch of {batch[0]}")
    pixels = np.broadcast_to(pixels.reshape(tensor.shape[len(batch) :]), tensor.shape)
    return _fitted(pixels, tensor, pixels.dtype != tensor.dtype, reading, notes)


def _scaled_pixels(
    pixels: Array, tensor: schema.Tensor, hints: InputHints, reading: Reading, notes: list[str]
) -> Array:
    takes_real_values = is_float(tensor.dtype) or scale_of(tensor) is not None
    if reading.pixels:
        low, high = reading.pixels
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


def fit_sound(path: Path, tensor: schema.Tensor, hints: InputHints, reading: Reading, notes: list[str]) -> Array:
    from ..files.sound import read_sound

    is_pcm = tensor.dtype == np.int16 and not scale_of(tensor)
    if sum(size > 1 for size in tensor.shape) != 1 or not (is_pcm or is_float(tensor.dtype) or scale_of(tensor)):
        raise ValueError(f"it is sound, and the input ({tensor.type.lower()} {list(tensor.shape)}) is not a waveform")
    samples = read_sound(path, math.prod(tensor.shape), reading.rate or hints.sample_rate, notes).reshape(tensor.shape)
    if is_pcm:
        notes.append("samples stored as 16-bit PCM")
        return np.array(np.clip(np.rint(samples * 32768), -32768, 32767), np.int16)
    notes.append("samples scaled to -1..1")
    return _fitted(samples, tensor, True, reading, notes)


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
    elif folds(given, wanted):
        candidates.append(wanted)
    for shape in candidates:
        if len(shape) == len(pattern) and all(size in (-1, have) for size, have in zip(pattern, shape)):
            if shape != given:
                notes.append(f"reshaped from {list(given)} to {list(shape)}")
            if shape != wanted:
                notes.append(f"the input is resized from {list(wanted)} to {list(shape)}")
            return array.reshape(shape)
    counts = f": {array.size} values, where the input has {math.prod(wanted)}" * (array.size != math.prod(wanted))
    raise ValueError(
        f"its shape is {list(given)}, and the input needs {list(tensor.shape_signature or wanted)}{counts}"
    )


def folds(given: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether it is the wanted array with other axes of size 1, flat, or wrapped into lines. Not if transposed."""
    axes, wanted_axes = ([size for size in shape if size != 1] for shape in (given, wanted))
    is_wrapped = len(given) == 2 and (given[0] not in wanted_axes[1:] or given[0] == wanted_axes[0])
    return math.prod(given) == math.prod(wanted) and (axes == wanted_axes or len(axes) == 1 or is_wrapped)


def _fitted(array: Array, tensor: schema.Tensor, is_real: bool, reading: Reading, notes: list[str]) -> Array:
    if not (is_real and (single := scale_of(tensor))):
        return typed(array, tensor, "input", notes)
    if not reading.quantizes:
        return array.astype(np.float32)
    if np.isnan(array).any():
        raise ValueError("it holds NaN, which cannot be quantized")
    notes.append(f"quantized to {tensor.dtype} with scale {single[0]:.6g} and zero point {single[1]}")
    if clipped := np.count_nonzero(outside(array, tensor)):
        low, high = real_range(tensor)
        notes.append(f"{clipped} of {array.size} values were outside {low:.4g}..{high:.4g} and were clipped")
    return stored_values(tensor, array)


def typed(array: Array, tensor: schema.Tensor, side: str, notes: list[str]) -> Array:
    """The same values in the tensor's type."""
    dtype, name = tensor.dtype, tensor.type.lower()
    if dtype.hasobject != (array.dtype.kind in "OSU"):
        raise ValueError(f"it holds {'numbers' if dtype.hasobject else 'text'}, and the {side} is {name}")
    if dtype.hasobject:
        texts = [item if isinstance(item, bytes) else str(item).encode() for item in array.ravel().tolist()]
        return np.array(texts, object).reshape(array.shape)
    if array.dtype.newbyteorder("=") == dtype:
        return np.array(array, dtype, order="C")
    if not (array.dtype.kind in "biu" or is_float(array.dtype) or array.dtype.kind == dtype.kind == "c"):
        raise ValueError(f"it holds {array.dtype}, and the {side} is {name}")
    with np.errstate(all="ignore"):
        converted = np.array(array, order="C").astype(dtype)
        rounds = is_float(dtype) or dtype.kind == "c"
        lost = np.isfinite(array) & ~np.isfinite(converted) if rounds else converted != array
    if lost.any():
        raise ValueError(f"it holds {array[lost].flat[0]}, which does not fit in {name}")
    if array.dtype not in (np.float64, np.int64):  # these are just Python's numbers
        notes.append(f"converted from {array.dtype} to {name}")
    return converted
