"""The Signal ops of tflite-micro's audio front end, with its very numbers."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike

from ..jit import Array, padded_zeros
from ..kernels.audio import signal, signal_fft
from ..opkit import Node, Op, Options, Output, Tensor, Trait, define
from .attributes import flag, integer

_LONGEST = 1 << 20  # of a transform or a filter bank; it bounds the tables and the state
_GAIN_TABLE_SIZE = 125


def _require_vector(tensor: Tensor, dtype: DTypeLike, least: int = 0) -> None:
    tensor.require_dtype(dtype)
    tensor.require_rank(1)
    if tensor.size < least:
        raise ValueError(f"{tensor!r} must have at least {least} elements")


def _size_output(output: Output, dtype: DTypeLike, *shape: int) -> Output:
    output.require_dtype(dtype)
    output.resize(shape)
    return output


def _window(node: Node) -> None:
    samples, weights = node.require(2)
    samples.require_dtype(np.int16)
    _require_vector(weights, np.int16, 1)
    if samples.size % weights.size:
        raise ValueError(f"{samples!r} is not a whole number of frames of {weights!r}")
    out = _size_output(node.output, np.int16, *samples.shape)
    node.run(signal.apply_window, samples.flat, weights, integer(node.options, "shift", 0, 31), out.flat)


def _auto_scale(node: Node) -> None:
    (samples,) = node.require(1, outputs=2)
    _require_vector(samples, np.int16)
    out, bits = _size_output(node.outputs[0], np.int16, samples.size), _size_output(node.outputs[1], np.int32)
    node.run(signal.auto_scale, samples, out, bits.flat)


def _rfft(node: Node) -> None:
    (samples,) = node.require(1)
    samples.require_dtype(np.int16, np.int32, np.float32)
    length = integer(node.options, "fft_length", 4, _LONGEST)
    if length & (length - 1):
        raise ValueError(f"fft_length is {length}; it must be a power of two")
    if not samples.ndim or samples.shape[-1] > length:
        raise ValueError(f"{samples!r} must hold frames of at most {length} samples")
    out = _size_output(node.output, samples.dtype, *samples.shape[:-1], length + 2)
    tables = node.memo("tables", (), lambda: signal_fft.tables(length, samples.dtype))
    work = node.scratch(2 * length * node.threads, samples.dtype)
    arguments = samples.flat, samples.shape[-1], length, tables, work, out.flat
    node.run_parallel(signal_fft.real_fft, out.size // (length + 2), *arguments, cycles=6 * out.size)


def _energy(node: Node) -> None:
    (spectrum,) = node.require(1)
    _require_vector(spectrum, np.int16)
    out = _size_output(node.output, np.uint32, spectrum.size // 2)
    start, stop = (integer(node.options, name, 0, out.size) for name in ("start_index", "end_index"))
    node.run(signal.energy, spectrum, start, stop, out)


def _filter_bank(node: Node) -> None:
    energies, falling, rising, *bands = node.require(6)
    channels = integer(node.options, "num_channels", 0)
    _require_vector(energies, np.uint32)
    for weights in (rising, falling):
        _require_vector(weights, np.int16)
    for column in bands:
        _require_vector(column, np.int16, channels + 1)
    out = _size_output(node.output, np.uint64, channels)
    node.run(signal.filter_bank, energies, rising, falling, tuple(bands), out)


def _square_root(node: Node) -> None:
    squares, bits = node.require(2)
    _require_vector(squares, np.uint64)
    bits.require_dtype(np.int32)
    bits.require_rank(0)
    node.run(signal.square_root, squares, bits.flat, _size_output(node.output, np.uint32, squares.size))


class SpectralSubtraction(Op):
    def init(self, options: Options) -> None:
        def by_parity(name: str) -> tuple[int, int]:
            return integer(options, name, 0), integer(options, f"alternate_{name}", 0)

        self.estimate = padded_zeros(integer(options, "num_channels", 0, _LONGEST), np.uint32)
        self.rule = signal.Smoothing(
            of_signal=by_parity("smoothing"),
            of_estimate=by_parity("one_minus_smoothing"),
            extra_bits=integer(options, "smoothing_bits", 0, 31),
            fraction_bits=integer(options, "spectral_subtraction_bits", 0, 63),
            least_remaining=integer(options, "min_signal_remaining", 0),
            clamping=flag(options, "clamping"),
        )

    def prepare(self, node: Node) -> None:
        (channels,) = node.require(1, outputs=2)
        channels.require_dtype(np.uint32)
        channels.require_shape(self.estimate.shape)
        out, noise = (_size_output(output, np.uint32, channels.size) for output in node.outputs)
        node.run(signal.subtract_noise, channels, self.estimate, self.rule, out, noise)

    def reset(self) -> None:
        self.estimate[...] = 0

    def get_state(self) -> Mapping[str, Array]:
        return {"estimate": self.estimate}

    def set_state(self, state: Mapping[str, Array]) -> None:
        self.estimate[...] = state["estimate"]


def _pcan(node: Node) -> None:
    channels, noise, gains = node.require(3)
    _require_vector(channels, np.uint32)
    _require_vector(noise, np.uint32, channels.size)
    _require_vector(gains, np.int16, _GAIN_TABLE_SIZE)
    out = _size_output(node.output, np.uint32, channels.size)
    node.run(signal.normalize_channels, channels, noise, gains, integer(node.options, "snr_shift", 0, 63), out)


def _log(node: Node) -> None:
    (channels,) = node.require(1)
    _require_vector(channels, np.uint32)
    out = _size_output(node.output, np.int16, channels.size)
    ends = np.linspace(0, 1, (1 << signal.LOG_SEGMENT_BITS) + 1)
    bulge = np.rint((np.log2(1 + ends) - ends) * (1 << 16)).astype(np.int32)
    bits, scale = integer(node.options, "input_correction_bits", 0, 31), integer(node.options, "output_scale")
    node.run(signal.scaled_log, channels, bits, bulge, scale, out)


OPS = [
    define("SignalWindow", _window, types="int16"),
    define("SignalFftAutoScale", _auto_scale, types="int16"),
    define("SignalRfft", _rfft, types="int16, int32, float32"),
    define("SignalEnergy", _energy, types="int16"),
    define("SignalFilterBank", _filter_bank, types="uint32"),
    define("SignalFilterBankSquareRoot", _square_root, types="uint64"),
    define("SignalFilterBankSpectralSubtraction", SpectralSubtraction, types="uint32", traits=Trait.STATEFUL),
    define("SignalPCAN", _pcan, types="uint32"),
    define("SignalFilterBankLog", _log, types="uint32"),
]
