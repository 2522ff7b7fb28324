"""The Signal ops against tflite-micro. Run this file with `tflite-micro` installed to record its outputs again."""

from pathlib import Path

import numpy as np
import pytest

import oracle
from litejit.interpreter import Interpreter
from litejit.models import Spec, one_op

RECORDED = Path(__file__).parents[1] / "data" / "signal" / "tflite_micro.npz"
SUBTRACTION = {
    "alternate_one_minus_smoothing": 15401,
    "alternate_smoothing": 983,
    "clamping": False,
    "min_signal_remaining": 819,
    "num_channels": 21,
    "one_minus_smoothing": 15975,
    "smoothing": 409,
    "smoothing_bits": 10,
    "spectral_subtraction_bits": 14,
}


def model(name, arrays, outputs, options=None):
    inputs = [Spec(array.shape, array.dtype) for array in arrays]
    return one_op(f"Signal{name}", inputs, [Spec(*output) for output in outputs], options)


def cases():
    """Each is an op, the inputs of several invokes, its outputs and its options."""
    rng = np.random.RandomState(0)

    def full(dtype, *shape):
        return rng.randint(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)

    def any_size(dtype, count):
        return full(dtype, count) >> rng.randint(0, np.iinfo(dtype).bits, count).astype(dtype)

    yield "Window", [[full("i2", 3, 37), any_size("i2", 37)]], [((3, 37), "i2")], {"shift": 12}
    frames = [full("i2", 35) >> bits for bits in (0, 1, 5, 14)] + [np.zeros(35, "i2")]
    frames += [np.insert(full("i2", 34) >> 4, at, -32768) for at in (0, 20, 32, 33, 34)]
    yield "FftAutoScale", [[frame] for frame in frames], [((35,), "i2"), ((), "i4")], None
    for dtype, code in (("i2", 7), ("i4", 2), ("f4", 0)):
        for count, length in ((3, 4), (8, 8), (11, 16), (64, 64), (20, 128), (480, 512)):
            frames = full("i2", 2, count).astype(dtype) if dtype == "f4" else full(dtype, 2, count)
            yield "Rfft", [[frames]], [((2, length + 2), dtype)], {"T": code, "fft_length": length}
    loud = np.where(rng.rand(4, 64) < 0.5, -32768, 32767).astype("i2")
    yield "Rfft", [[loud]], [((4, 66), "i2")], {"T": 7, "fft_length": 64}
    yield "Energy", [[full("i2", 70)], [loud.ravel()[:70]]], [((35,), "u4")], {"end_index": 35, "start_index": 0}
    bands = [rng.randint(0, 30, 10).astype("i2") for _ in range(3)]
    inputs = [full("u4", 60), full("i2", 60), full("i2", 60), *bands]
    yield "FilterBank", [inputs], [((9,), "u8")], {"num_channels": 9}
    roots = [0, 1, 2, 0xFFFF, 0x10000, 0xFFFFFFFF, *any_size("u4", 20).tolist()]
    squares = np.array([max(0, r * r + more) for r in roots for more in (-1, 0, r, r + 1, 2 * r)], "u8")
    runs = [[squares, np.array(bits, "i4")] for bits in (0, 5)]
    yield "FilterBankSquareRoot", runs, [(squares.shape, "u4")], None
    for clamping in (False, True):
        runs = [[any_size("u4", 21)] for _ in range(4)]
        yield "FilterBankSpectralSubtraction", runs, [((21,), "u4")] * 2, {**SUBTRACTION, "clamping": clamping}
    inputs = [any_size("u4", 300), any_size("u4", 300), any_size("i2", 125)]
    yield "PCAN", [inputs], [((300,), "u4")], {"snr_shift": 6}
    values = np.concatenate([any_size("u4", 200), np.arange(128, 256, dtype="u4")])
    for bits, scale in ((3, 64), (0, 1600)):
        yield "FilterBankLog", [[values]], [((328,), "i2")], {"input_correction_bits": bits, "output_scale": scale}
    segments = np.arange(128, 256, dtype="u4")
    yield "FilterBankLog", [[segments]], [((128,), "i2")], {"input_correction_bits": 0, "output_scale": 5900}


CASES = {f"{case[0]}-{number}": case for number, case in enumerate(cases())}


def invoke(interpreter, arrays):
    for details, array in zip(interpreter.get_input_details(), arrays):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


@pytest.mark.parametrize("key", CASES)
def test_equals_tflite_micro(key):
    name, runs, outputs, options = CASES[key]
    interpreter = Interpreter(model_content=model(name, runs[0], outputs, options))
    interpreter.allocate_tensors()
    with np.load(RECORDED) as recorded:
        for number, results in enumerate(zip(*(invoke(interpreter, arrays) for arrays in runs))):
            np.testing.assert_array_equal(results, recorded[f"{key}-{number}"], strict=True)


def test_long_transforms_on_threads_equal_numpy():
    frames = np.random.default_rng(0).standard_normal((40, 2000)).astype("f4")
    built = model("Rfft", [frames], [((40, 2050), "f4")], {"fft_length": 2048})
    (spectra,) = oracle.run(built, frames, num_threads=2)
    np.testing.assert_allclose(spectra.view("c8"), np.fft.rfft(frames.astype("f8"), 2048), atol=1e-4)


def test_energy_is_zero_outside_its_range():
    spectrum = np.arange(80, dtype="i2")
    (energies,) = oracle.run(
        model("Energy", [spectrum], [((40,), "u4")], {"start_index": 3, "end_index": 19}), spectrum
    )
    np.testing.assert_array_equal(energies, np.pad((spectrum.reshape(40, 2) ** 2).sum(1)[3:19], (3, 21)))


def test_reset_forgets_the_noise_estimate():
    arrays = [np.full(21, 5000, "u4")]
    built = model("FilterBankSpectralSubtraction", arrays, [((21,), "u4")] * 2, SUBTRACTION)
    interpreter = Interpreter(model_content=built)
    interpreter.allocate_tensors()
    first = invoke(interpreter, arrays)
    assert (invoke(interpreter, arrays)[1] > first[1]).all()
    interpreter.reset_all_variables()
    np.testing.assert_array_equal(invoke(interpreter, arrays), first)


SHORTS, WORDS = np.full(8, 5, "i2"), np.ones(8, "u4")


@pytest.mark.parametrize(
    ("name", "arrays", "dtype", "options", "message"),
    [
        ("Window", [SHORTS, SHORTS[:3]], "i2", {"shift": 1}, "whole number of frames"),
        ("Window", [SHORTS, SHORTS], "i2", {}, "'shift' is missing"),
        ("Rfft", [SHORTS], "i2", {"fft_length": 12}, "power of two"),
        ("Rfft", [SHORTS], "i2", {"fft_length": 4}, "at most 4 samples"),
        ("Energy", [SHORTS], "u4", {"start_index": 0, "end_index": 5}, "from 0 to 4"),
        ("FilterBank", [WORDS, *[SHORTS] * 5], "u8", {"num_channels": 4}, "outside the tables"),
        ("FilterBankSquareRoot", [np.ones(2, "u8"), np.array(32, "i4")], "u4", None, "0 to 31 bits"),
        ("PCAN", [WORDS, WORDS, SHORTS], "u4", {"snr_shift": 1}, "at least 125"),
    ],
)
def test_bad_nodes_are_refused(name, arrays, dtype, options, message):
    with pytest.raises(RuntimeError, match=message):
        oracle.run(model(name, arrays, [((1,), dtype)], options), *arrays)


if __name__ == "__main__":
    from tflite_micro.python.tflite_micro import runtime

    recording = {}
    for key, (name, runs, outputs, options) in CASES.items():
        micro = runtime.Interpreter.from_bytes(model(name, runs[0], outputs, options), arena_size=1 << 20)
        for arrays in runs:
            for number, array in enumerate(arrays):
                micro.set_input(array, number)
            micro.invoke()
            for number in range(len(outputs)):
                recording.setdefault(f"{key}-{number}", []).append(micro.get_output(number).copy())
    np.savez_compressed(RECORDED, **recording)
