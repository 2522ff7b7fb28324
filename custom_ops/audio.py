"""TensorFlow's speech front end: AudioSpectrogram and Mfcc."""

import math

import numpy as np

from ..builtin_ops.fft import transform_frames
from ..builtin_ops.movement.copies import move
from ..ir import Layout
from ..jit import LANES, ceil_div, padded_copy, padded_zeros, round_up
from ..kernels.audio import fft, mfcc
from ..opkit import Node, define
from . import attributes

_MOST_BANDS = 4096


def _spectrogram(node: Node) -> None:
    (x,), output = node.require(1), node.output
    length, stride = attributes.integer(node.options, "window_size", 2), attributes.integer(node.options, "stride", 1)
    squared = attributes.flag(node.options, "magnitude_squared")
    x.require_dtype(np.float32)
    x.require_rank(2)
    output.require_dtype(np.float32)
    samples, channels = x.shape
    count, points = max(0, (samples - length) // stride + 1), 1 << (length - 1).bit_length() - 1
    output.resize((channels, count, points + 1))
    if not output.size:
        return output.set_constant(np.empty(output.shape))

    source = x.flat
    if channels > 1:
        source = node.scratch(x.size, np.float32)
        move(node, x, Layout.dense(x.shape).transposed((1, 0)), source, Layout.dense((channels, samples)))
    # In float32, rounding would swamp the quiet bins, and Mfcc takes their logarithms.
    window = padded_zeros(2 * points + LANES, np.float64)
    window[:length] = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / length)
    frames = fft.Frames(channels * count, length, count, count, samples, stride)
    target = output.flat.reshape((frames.count, points + 1))
    transform_frames(node, source, frames, points, window.dtype, target, fft.Magnitudes(window, squared))


def _filterbank(node: Node, bins: int) -> mfcc.Filterbank:
    bands = attributes.integer(node.options, "filterbank_channel_count", 1, _MOST_BANDS, 40)
    lowest = attributes.number(node.options, "lower_frequency_limit", 20)
    highest = attributes.number(node.options, "upper_frequency_limit", 4000)
    if node.name == "Mfcc":  # LiteRT reads whole hertz, and TensorFlow's Flex form does not
        lowest, highest = np.trunc([lowest, highest]).tolist()
    if not 0 <= lowest < highest < math.inf:
        raise ValueError(f"the frequency limits are {lowest} and {highest}; they must rise from 0 or more")
    known = padded_zeros(1, np.int32), padded_zeros(2, np.int64)
    return mfcc.Filterbank(bands, lowest, highest, *known, padded_zeros(bins, np.int64), padded_zeros(bins, np.float64))


def _mfcc(node: Node) -> None:
    (powers, rate), output = node.require(2), node.output
    powers.require_dtype(np.float32)
    powers.require_rank(3)
    rate.require_dtype(np.int32)
    output.require_dtype(np.float32)
    channels, frames, bins = powers.shape
    if bins < 2 or rate.size != 1:
        raise ValueError(f"it needs at least 2 bins in {powers!r}, and one sample rate in {rate!r}")
    bank = _filterbank(node, bins)
    count = attributes.integer(node.options, "dct_coefficient_count", 1, bank.bands, 13)
    output.resize((channels, frames, count))

    angles = np.outer(np.arange(bank.bands) + 0.5, np.arange(round_up(count, LANES))) * (np.pi / bank.bands)
    node.run(mfcc.design_filterbank, bank, rate.flat)
    node.run_parallel(
        mfcc.mfcc,
        ceil_div(channels * frames, LANES),
        bank,
        powers.flat.reshape((channels * frames, bins)),
        padded_copy(np.cos(angles) * math.sqrt(2 / bank.bands), np.float32),
        node.scratch((node.threads, mfcc.work_size(bank.bands)), np.float32),
        output.flat.reshape((channels * frames, count)),
        cycles=powers.size + output.size * bank.bands / LANES,
    )


OPS = [define("AudioSpectrogram", _spectrogram, types="float32"), define("Mfcc", _mfcc, types="float32")]
