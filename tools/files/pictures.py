"""Pictures to pixels and back."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ...jit import Array

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_ORIENTATION = 0x0112


def read_picture(path: Path, height: int, width: int, channels: int, notes: list[str]) -> Array:
    """Upright uint8 pixels of the given shape."""
    try:
        with Image.open(path) as stored:
            if stored.getexif().get(_ORIENTATION, 1) != 1:
                notes.append("turned upright, as its EXIF orientation says")
            picture = _converted(ImageOps.exif_transpose(stored), _MODES[channels], notes)
    except UnidentifiedImageError:
        raise ValueError("it is not a picture that Pillow can read; save it as PNG or JPEG") from None
    except (Image.DecompressionBombError, SyntaxError, OSError) as error:
        raise ValueError(f"the picture cannot be read: {error}") from None
    if picture.size != (width, height):
        notes.append(f"resized from {picture.width}x{picture.height} to {width}x{height} (bilinear, no crop)")
        picture = picture.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(picture).reshape(height, width, channels)


def _converted(picture: Image.Image, mode: str, notes: list[str]) -> Image.Image:
    if picture.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits, or as .npy")
    if picture.mode.startswith("I;16"):  # `convert` would clip these, not scale them
        notes.append("scaled from 16 bits to 8")
        picture = Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
    if mode != "RGBA" and picture.has_transparency_data:
        picture = picture.convert("RGBA")
        if np.asarray(picture)[..., 3].min() < 255:
            notes.append("laid on white where it is transparent")
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    if picture.mode != mode:
        names = {"L": "grey", "1": "black and white", "P": "a palette"}
        notes.append(f"converted from {names.get(picture.mode, picture.mode)} to {names.get(mode, mode)}")
    return picture.convert(mode)


def is_picture(path: Path) -> bool:
    return Image.registered_extensions().get(path.suffix.lower()) in Image.SAVE


def picture_bytes(pixels: Array, path: Path, zoom: int = 1) -> bytes:
    """uint8 pixels, in the format that the path's extension names."""
    if not is_picture(path):
        raise ValueError(f"cannot write a picture as {path.name!r}; name it .png")
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    picture = picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.BICUBIC)
    buffer = io.BytesIO()
    picture.save(buffer, Image.registered_extensions()[path.suffix.lower()])
    return buffer.getvalue()
