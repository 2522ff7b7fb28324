"""Memory for machine code. It is written first, and is never writable and executable at once."""

import ctypes
import mmap


def allocate(nbytes: int) -> tuple[mmap.mmap, int]:
    """Writable memory, and its address."""
    memory = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
    return memory, ctypes.addressof(ctypes.c_char.from_buffer(memory))


def seal(address: int, nbytes: int) -> None:
    """Make the memory executable."""
    if ctypes.pythonapi.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(nbytes), mmap.PROT_READ | mmap.PROT_EXEC):
        raise PermissionError(
            "litejit runs compiled kernels, and this process may not make memory executable; "
            "look for systemd's MemoryDenyWriteExecute, or a seccomp or SELinux policy"
        )


def require() -> None:
    """Call this before LLVM links anything: it ignores a refusal, and the code then crashes."""
    memory, address = allocate(1)
    with memory:
        seal(address, 1)
