"""Stands in for a GPU: each launch is compiled to PTX for sm_90, and the LLVM code behind that PTX runs on the CPU.

Numba's simulator runs a kernel as Python, so it cannot tell what types the compiler gives to the arithmetic. This can.
"""

import ctypes
import functools
import re
import threading
from types import SimpleNamespace

import numpy as np

GRID = 3, 8  # blocks, and threads in each
PTX = {}  # of each kernel and signature that has been launched

_thread = threading.local()
_LIBDEVICE = """
define float @__nv_fmul_rn(float %x, float %y) { %z = fmul float %x, %y  ret float %z }
define double @__nv_dmul_rn(double %x, double %y) { %z = fmul double %x, %y  ret double %z }
define float @__nv_half2float(i16 %x) { %h = bitcast i16 %x to half  %z = fpext half %h to float  ret float %z }
define i16 @__nv_float2half_rn(float %x) { %h = fptrunc float %x to half  %z = bitcast half %h to i16  ret i16 %z }
"""
_REGISTERS = {
    "tid": ctypes.CFUNCTYPE(ctypes.c_int)(lambda: _thread.lane),
    "ctaid": ctypes.CFUNCTYPE(ctypes.c_int)(lambda: _thread.block),
    "ntid": ctypes.CFUNCTYPE(ctypes.c_int)(lambda: GRID[1]),
    "nctaid": ctypes.CFUNCTYPE(ctypes.c_int)(lambda: GRID[0]),
    "barrier": ctypes.CFUNCTYPE(None)(lambda: _thread.barrier.wait(60) and None),
}


def _for_the_cpu(text):
    text = re.sub(r"^target .*|^!.*|,? ![a-z.]+ !\d+| addrspace\(\d\)", "", text, flags=re.M)
    text = re.sub(r'call i32 @"llvm[\w.]+\.[yz]"\(\)', "add i32 0, 0", text)  # the other axes are read but unused
    text = re.sub(r"llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x|llvm\.nvvm\.(barrier)0", r"stand_in_\1\2", text)
    text = re.sub(r"__nv_(?!.mul_rn|half2float|float2half_rn)", "", text)  # the C library has the rest
    return text.replace("addrspacecast", "bitcast")


@functools.cache
def _compiled(kernel, signature):
    from llvmlite import binding
    from numba import cuda
    from numba.cuda import compiler

    options = {"cc": (9, 0), "launch_bounds": kernel.targetoptions["launch_bounds"]}
    libraries, compile_library = [], compiler._compile_pyfunc_with_fixup

    def keep_library(*args, **keywords):
        libraries.append(result := compile_library(*args, **keywords))
        return result

    compiler._compile_pyfunc_with_fixup = keep_library
    try:
        ptx = PTX[kernel, signature] = cuda.compile_ptx(kernel.py_func, signature, **options)[0]
    finally:
        compiler._compile_pyfunc_with_fixup = compile_library
    assert ".target sm_90" in ptx and ".extern" not in ptx

    entry = re.search(r"\.entry (\w+)", ptx)[1]
    module = binding.parse_assembly(_LIBDEVICE)
    for text in libraries[0][0].llvm_strs:
        module.link_in(binding.parse_assembly(_for_the_cpu(text)))
    for name, callback in _REGISTERS.items():
        binding.add_symbol(f"stand_in_{name}", ctypes.cast(callback, ctypes.c_void_p).value)
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(binding.get_host_cpu_name(), opt=0, jit=True)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return ctypes.CFUNCTYPE(None)(engine.get_function_address(entry)), engine


def _words(arg):
    """Numba's calling convention for kernels."""
    if isinstance(arg, tuple):
        return [word for item in arg for word in _words(item)]
    if isinstance(arg, np.ndarray):
        return list(map(ctypes.c_int64, (0, 0, arg.size, arg.itemsize, arg.ctypes.data, arg.size, arg.itemsize)))
    return [np.ctypeslib.as_ctypes_type(np.asarray(arg).dtype)(arg)]


def _start(kernel, threads, args):
    from numba.cuda.typing.typeof import typeof

    function, _ = _compiled(kernel, tuple(map(typeof, args)))
    words, barrier = _words(args), threading.Barrier(GRID[1])

    def run(lane):
        _thread.lane, _thread.barrier = lane, barrier
        for _thread.block in reversed(range(GRID[0])):
            function(*words)
            barrier.wait(60)  # the blocks take turns at the shared arrays

    workers = [threading.Thread(target=run, args=(lane,)) for lane in range(GRID[1])]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert not barrier.broken, "the threads of a block did not all reach a barrier"


def _borrow(address, nbytes, owner):
    return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))


def install(patch):
    from litejit.jit import padded_copy
    from litejit.kernels.cuda import driver

    # Numba asks the device for its compute capability whenever a kernel calls a function.
    patch.setattr("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    patch.setattr(driver, "require_device", lambda: None)
    patch.setattr(driver, "synchronize", lambda: None)
    patch.setattr(driver, "allocate", lambda nbytes: padded_copy(np.full(nbytes, 0xAB, np.uint8)))
    patch.setattr(driver, "borrow", _borrow)
    patch.setattr(driver, "upload", lambda source, target: np.copyto(target, source))
    patch.setattr(driver, "download", lambda source, target: np.copyto(target, source))
    patch.setattr(driver, "start", _start)
