"""Saves a run's outputs in the format that a file's name asks for."""

from pathlib import Path

from ... import schema
from ...jit import Array
from ..files.c_header import c_header
from ..files.writing import json_text, npy_bytes, npz_bytes, write_whole
from ..model_file.tensors import real_values, scale_of
from .picturing import as_frames, as_pixels, layout, tiled

Result = tuple[str, schema.Tensor, Array]

ARRAY_FORMATS = (".npz", ".npy", ".json", ".bin", ".h")
_MOST_COLUMNS = 10


def check_format(path: Path, outputs: int) -> None:
    """Refuse before the run what would fail after it."""
    suffix = path.suffix.lower()
    if suffix in (".npy", ".bin") and outputs != 1:
        raise ValueError(f"{path} can hold one array, and there are {outputs} outputs; use .npz, or choose an --output")
    if suffix not in ARRAY_FORMATS:
        from ..files.pictures import is_picture

        if not is_picture(path):
            raise ValueError(f"cannot write {path}; name it .npz, .npy, .json, .bin, .h or .png")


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
        case ".bin":
            if (array := results[0][2]).dtype.hasobject:
                raise ValueError(f"{path} cannot hold strings; use .npy or .json")
            content, how = array.tobytes(), f": {array.dtype} {list(array.shape)}, little-endian{how}"
        case ".h":
            content = c_header([(name, array, _remark(tensor)) for name, tensor, array in results]).encode()
        case _:
            content, how = _picture(path, results)
    write_whole(path, content)
    return f"saved {path}{how}"


def _remark(tensor: schema.Tensor) -> str:
    return f"; real value = {single[0]:.9g} * (stored value - ({single[1]}))" if (single := scale_of(tensor)) else ""


def _picture(path: Path, results: list[Result]) -> tuple[bytes, str]:
    from ..files.pictures import picture_bytes

    for name, tensor, array in results:
        values = real_values(tensor, array)
        if (frames := as_frames(values)) is not None:
            pixels, how = as_pixels(frames)
            content = picture_bytes(tiled(pixels, min(len(frames), _MOST_COLUMNS)), path)
            apart = ", side by side between grey lines" * (len(frames) > 1)
            return content, f": {name}, {layout(array.shape, frames)}{apart}, {how}"
    shapes = ", ".join(f"{name} is {list(array.shape)}" for name, _, array in results)
    raise ValueError(f"cannot write {path}: no output has the shape of a picture ({shapes})")
