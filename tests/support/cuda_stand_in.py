"""Stands in for a GPU: a kernel is compiled for sm_90 and sent to `cuda_driver`, and its LLVM code runs on the CPU.

Numba's simulator runs a kernel as Python, so it cannot tell what types the compiler gives to the arithmetic. This can.
"""

import ctypes
import functools
import re
import threading

import cuda_driver

GRID = 3, 8  # blocks, and threads in each

_sources = {}  # each kernel's LLVM code, by name
_C_TYPES = {"ptr": ctypes.c_void_p, "float": ctypes.c_float, "double": ctypes.c_double, "i1": ctypes.c_bool}
_C_TYPES |= {f"i{bits}": getattr(ctypes, f"c_int{bits}") for bits in (8, 16, 32, 64)}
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
def _compiled(name):
    """The kernel for the CPU, and the types of its parameters."""
    from llvmlite import binding

    module = binding.parse_assembly(_LIBDEVICE)
    for text in _sources[name]:
        module.link_in(binding.parse_assembly(_for_the_cpu(text)))
    kinds = [_C_TYPES[str(argument.type)] for argument in module.get_function(name).arguments]
    for register, callback in _REGISTERS.items():
        binding.add_symbol(f"stand_in_{register}", ctypes.cast(callback, ctypes.c_void_p).value)
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(binding.get_host_cpu_name(), opt=0, jit=True)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return ctypes.CFUNCTYPE(None, *kinds)(engine.get_function_address(name)), kinds, engine


def _launch(name, addresses):
    function, kinds, _ = _compiled(name)
    words = [kind.from_address(addresses[at]) for at, kind in enumerate(kinds)]
    assert all(cuda_driver.is_reachable(word.value) for word in words if type(word) is ctypes.c_void_p and word.value)
    barrier = threading.Barrier(GRID[1])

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


def install():
    """Call it before numba-cuda is imported."""
    cuda_driver.install(_launch)
    from numba.cuda.codegen import CUDACodeLibrary

    def keep_source(library, load=CUDACodeLibrary.get_cufunc):
        _sources.setdefault(library._entry_name, library.llvm_strs)
        return load(library)

    CUDACodeLibrary.get_cufunc = keep_source
