"""The structs of LiteRT's `tflite/core/c/common.h`, as a build without `TF_LITE_STATIC_MEMORY` lays them out."""

import ctypes
from collections.abc import Sequence
from ctypes import CFUNCTYPE, Structure, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p

import numpy as np
from numpy.typing import ArrayLike

from ...jit.system import libc

OK, ERROR = 0, 1
NO_MEMORY, CONSTANT, ARENA, PERSISTENT, DYNAMIC, PERSISTENT_CONSTANT = range(6)
ON_THE_HEAP = DYNAMIC, PERSISTENT_CONSTANT
AFFINE = 1

# In the order of `TfLiteType`, which is not the file's.
TYPES = """
    NOTYPE FLOAT32 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT16 FLOAT64 COMPLEX128 UINT64 RESOURCE VARIANT
    UINT32 UINT16 INT4 BFLOAT16 INT2 UINT4 FLOAT8_E4M3FN FLOAT8_E5M2
""".split()  # noqa: SIM905


def _pointers(names: str) -> list[tuple[str, type[c_void_p]]]:
    return [(name, c_void_p) for name in names.split()]


class Tensor(Structure):
    _fields_ = (
        ("type", c_int),
        *_pointers("data dims"),
        ("scale", c_float),
        ("zero_point", c_int),
        ("allocation_type", c_int),
        ("bytes", c_size_t),
        *_pointers("allocation name delegate"),
        ("buffer_handle", c_int),
        ("data_is_stale", c_bool),
        ("is_variable", c_bool),
        ("quantization_type", c_int),
        *_pointers("quantization sparsity dims_signature"),
    )


class AffineQuantization(Structure):
    _fields_ = (*_pointers("scale zero_point"), ("quantized_dimension", c_int))


class Node(Structure):
    _fields_ = (
        *_pointers("inputs outputs intermediates temporaries user_data builtin_data custom_initial_data"),
        ("custom_initial_data_size", c_int),
        ("delegate", c_void_p),
        ("might_have_side_effect", c_bool),
    )


class Context(Structure):
    """Its callbacks are the fields whose names begin with a capital."""

    _fields_ = (
        ("tensors_size", c_size_t),
        *_pointers("GetExecutionPlan tensors impl_ ResizeTensor ReportError AddTensors GetNodeAndRegistration"),
        *_pointers("ReplaceNodeSubsetsWithDelegateKernels"),
        ("recommended_num_threads", c_int),
        *_pointers("GetExternalContext SetExternalContext"),
        ("allow_fp32_relax_to_fp16", c_bool),
        *_pointers("profiler AllocatePersistentBuffer AllocateBufferForEval RequestScratchBufferInArena"),
        *_pointers("GetScratchBuffer ResizeTensorExplicit PreviewDelegatePartitioning GetTensor GetEvalTensor"),
        *_pointers("GetModelMetadata AcquireSubgraphContext ReleaseSubgraphContext"),
    )


RETURN_POINTERS = "GetExternalContext", "AllocatePersistentBuffer", "GetScratchBuffer", "GetTensor", "GetEvalTensor"


class Registration(Structure):
    """The fields that every release has."""

    _fields_ = (
        ("init", CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t)),
        ("free", CFUNCTYPE(None, c_void_p, c_void_p)),
        ("prepare", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("invoke", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("profiling_string", c_void_p),
        ("builtin_code", c_int),
        ("custom_name", c_char_p),
        ("version", c_int),
    )


# An op frees with the C library what it is given, and the other way round.
_realloc = CFUNCTYPE(c_void_p, c_void_p, c_size_t)(("realloc", libc))
free = CFUNCTYPE(None, c_void_p)(("free", libc))


def realloc(address: int | None, size: int) -> int:
    if not (moved := _realloc(address, max(size, 1))):
        raise MemoryError(f"cannot allocate {size} bytes for a C op")
    return int(moved)


def on_the_heap(content: bytes) -> int:
    address = realloc(None, len(content))
    ctypes.memmove(address, content, len(content))
    return address


def new_array(values: ArrayLike, dtype: type[np.generic] = np.int32) -> int:
    """A `TfLiteIntArray` or a `TfLiteFloatArray`."""
    items = np.array(values, dtype)
    return on_the_heap(np.int32(items.size).tobytes() + items.tobytes())


def read_array(address: int | None) -> Sequence[int]:
    if not address:
        return []
    return (c_int * max(c_int.from_address(address).value, 0)).from_address(address + 4)[:]
