"""Decoding of picture files, through Pillow."""

import io
from functools import partial
from typing import Any

import numpy as np

from ...jit import Array
from ...opkit import Node, define
from ..attributes import choice, flag, integer
from .ragged_values import dynamic_results, operands

_CHANNELS = {1: slice(1), 2: slice(0, 4, 3), 3: slice(3), 4: slice(4)}  # of red or grey, green, blue and alpha
_LUMA = np.array([9797, 19234, 3737], np.int32)  # libpng's weights, in 32,768ths
_SRGB_GAMMA = 0.45455
_PNG_DEPTH = 24  # where a PNG says how many bits a sample has


def _own_channels(picture: Any) -> int:
    """A PNG's palette counts as what it holds, and a JPEG's four inks as three colours."""
    if picture.mode == "P":
        return 4 if picture.has_transparency_data else 3
    return 3 if picture.mode == "CMYK" else len(picture.getbands())


def _grey(colours: Array, gamma: float) -> Array:
    """As libpng does, it mixes the colours of a file that states its gamma in linear light of 8 bits."""
    if abs(gamma - 1) <= 0.05:
        return np.asarray(colours @ _LUMA >> 15)
    to_linear, back = (np.floor(255 * (np.arange(256) / 255) ** each + 0.5).astype(int) for each in (1 / gamma, gamma))
    mixed = back[to_linear[colours] @ _LUMA + (1 << 14) >> 15]
    return np.where(np.ptp(colours, -1), mixed, colours[..., 0])


def _pixels(node: Node, file: bytes, wanted: int) -> Array:
    from PIL import Image, UnidentifiedImageError  # late, as listing the ops needs none of it

    try:
        with Image.open(io.BytesIO(file), formats=["JPEG", "PNG"]) as picture:
            channels = wanted or _own_channels(picture)
            node.output.resize((picture.height, picture.width, channels))  # checks the limit before any decoding
            if picture.format == "PNG" and file[_PNG_DEPTH] == 16:
                raise ValueError("a PNG of 16 bits is not supported; save it with 8")
            if channels < 3:
                picture.draft("L", None)  # a JPEG's own luma
            pixels = np.array(picture.convert("RGBA"))
            gamma = _SRGB_GAMMA if "srgb" in picture.info else picture.info.get("gamma")
    except UnidentifiedImageError:
        raise ValueError("its input is not a JPEG or PNG file") from None
    except (Image.DecompressionBombError, SyntaxError, OSError) as error:
        raise ValueError(f"the picture cannot be read: {error}") from None
    if channels < 3:
        pixels[..., 0] = _grey(pixels[..., :3], gamma if isinstance(gamma, float) and gamma else 1)
    return pixels[..., _CHANNELS[channels]]


def _decode(types: str, node: Node) -> None:
    """As in TensorFlow, each of these ops takes either format."""
    (file,), options = operands(node, ["STRING"], [types]), node.options
    file.require_rank(0)
    channels, dtype = integer(options, "channels", 0, 4, 0), node.output.dtype
    choice(options, "dct_method", "", "INTEGER_FAST", "INTEGER_ACCURATE")
    if integer(options, "ratio", default=1) != 1 or not flag(options, "fancy_upscaling", True):
        raise ValueError("the options ratio and fancy_upscaling are supported only with their defaults")

    def decode() -> list[Array]:
        pixels = _pixels(node, file.data.item(), channels)
        return [pixels / np.float32(255) if dtype.kind == "f" else pixels.astype(dtype) * (np.iinfo(dtype).max // 255)]

    dynamic_results(node, decode)


OPS = [
    define("DecodeImage", partial(_decode, "UINT8 UINT16 FLOAT32"), types="JPEG and PNG", native=False),
    define("DecodeJpeg", partial(_decode, "UINT8"), types="JPEG and PNG", native=False),
    define("DecodePng", partial(_decode, "UINT8 UINT16"), types="JPEG and PNG", native=False),
]
