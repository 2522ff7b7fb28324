"""Sound files to samples."""

from pathlib import Path

import numpy as np
import soundfile

from ...jit import Array


def read_sound(path: Path, length: int, rate: int | None, notes: list[str]) -> Array:
    """`length` mono samples from -1 to 1, at `rate` or else at the file's own."""
    try:
        channels, own_rate = soundfile.read(path, always_2d=True)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it cannot be read as sound: {error.error_string}") from None
    if not len(channels):
        raise ValueError("it holds no sound")
    if channels.shape[1] > 1:
        notes.append(f"mixed from {channels.shape[1]} channels to one")
    samples: Array = channels.mean(axis=1)
    if rate is None:
        notes.append(f"kept at {own_rate} Hz, as the model names no sample rate (set one with --rate)")
    elif rate != own_rate:
        notes.append(f"resampled from {own_rate} Hz to {rate} Hz")
        samples = _resampled(samples[: (length // rate + 2) * own_rate], rate / own_rate)
    total = len(channels) * (rate or own_rate) // own_rate
    if total != length:
        notes.append(f"{'cut' if total > length else 'padded with silence'} from {total} samples to {length}")
    return np.pad(samples[:length], (0, max(0, length - len(samples))))


def _resampled(samples: Array, ratio: float) -> Array:
    """Through the spectrum, which drops what the new rate cannot hold."""
    count = max(1, round(len(samples) * ratio))
    return np.fft.irfft(np.fft.rfft(samples), count) * (count / len(samples))
