"""What differs between Linux, macOS and Windows: the C library, memory for code, private files and CPU features."""

import contextlib
import ctypes
import itertools
import mmap
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_char_p, c_double, c_int, c_size_t, c_uint32, c_void_p
from io import FileIO
from typing import Any

LINUX, WINDOWS, MACOS = sys.platform == "linux", sys.platform == "win32", sys.platform == "darwin"
# Windows would lock a mapped file against deletion, and its `st_ctime` does not tell that a file has changed.
MAPS_FILES = not WINDOWS
# Apple's libraries may crash in a fork that runs on.
FORKS_SAFELY = not (WINDOWS or MACOS)
# Windows' older console prints escape sequences as they are, and Python writes to a file there in a narrow code page.
ERASE_LINE = f"\r{'':79}\r" if WINDOWS else "\r\x1b[K"
OUTPUT_ENCODING = "utf-8" if WINDOWS else None

MOST_VARIADIC_ARGUMENTS = 24
_MAP_FIXED = 0x10
_LINUX_POLICIES = "systemd's MemoryDenyWriteExecute, or a seccomp or SELinux policy"
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part")
# With `uint32_t *` in rdi: loads eax and ecx, runs CPUID, and stores eax, ebx, ecx and edx.
_CPUID = "53 8b07 8b4f08 0fa2 8907 895f04 894f08 89570c 5b"
_FEATURE_LEAVES = ((1, 0), (7, 0), (7, 1), (0x80000001, 0))
_AT_HWCAP, _AT_HWCAP2 = 16, 26
# By LLVM's name: Linux's word and bit, the name in macOS's sysctl, and Windows' PF_ number.
_ARM_FEATURES = {
    "dotprod": ((_AT_HWCAP, 20), b"hw.optional.arm.FEAT_DotProd", 43),
    "i8mm": ((_AT_HWCAP2, 13), b"hw.optional.arm.FEAT_I8MM", 66),
}

if sys.platform == "win32":
    import functools
    import msvcrt

    MACHINE = "arm64" if "ARM64" in sys.version else "x86_64"
    PYTHON_IN_ENVIRONMENT = os.path.join("Scripts", "python.exe")
    # A variadic call has every argument in a word, a double too.
    VARIADIC = (c_void_p,) * MOST_VARIADIC_ARGUMENTS
    libc = ctypes.CDLL("ucrtbase")

    _kernel, _security = (ctypes.WinDLL(name, use_last_error=True) for name in ("kernel32", "advapi32"))
    _LIBRARIES = libc, ctypes.CDLL("ntdll"), _kernel, ctypes.pythonapi  # ntdll has the stack probe
    _RENAMED = {"sched_yield": "SwitchToThread", "hypotf": "_hypotf"}
    _CPUID_FUNCTION = f"57 4889cf {_CPUID} 5f c3"  # the argument is in rcx, and the caller keeps rdi
    _PF_AVX, _PF_AVX2, _PF_AVX512F = 39, 40, 41
    _PAGE_READWRITE, _PAGE_EXECUTE_READ, _MEM_COMMIT_AND_RESERVE, _MEM_RELEASE = 4, 0x20, 0x3000, 0x8000
    _THIS_PROCESS_TOKEN, _TOKEN_USER = c_void_p(-4), 1
    _FILE_OBJECT, _OWNER_AND_ACCESS_LIST = 1, 5
    _GENERIC_WRITE, _CREATE_NEW, _NORMAL_FILE = 0x40000000, 1, 0x80
    _DENIES = 1
    _WRITE_RIGHTS = 0x500C0006  # to write or append, to change the owner or the access list, and the generic ones
    _PRIVILEGED = "S-1-5-18", "S-1-5-32-544", "S-1-3-4"  # the system, administrators, and whoever owns the file

    class _SecurityAttributes(ctypes.Structure):
        _fields_ = (("size", c_uint32), ("descriptor", c_void_p), ("is_inherited", c_int))

    def _require(succeeded: int) -> None:
        if not succeeded:
            raise ctypes.WinError(ctypes.get_last_error())

    def _account(identifier: int | None) -> str:
        text = ctypes.c_wchar_p()
        _require(_security.ConvertSidToStringSidW(c_void_p(identifier), byref(text)))
        account = text.value or ""
        _kernel.LocalFree(text)
        return account

    @functools.cache
    def _user() -> str:
        user, size = (c_void_p * 32)(), c_uint32()
        _require(
            _security.GetTokenInformation(_THIS_PROCESS_TOKEN, _TOKEN_USER, user, ctypes.sizeof(user), byref(size))
        )
        return _account(user[0])

    def at_fork(**hooks: Callable[[], object]) -> None:
        """There are no forks."""

    def cache_homes() -> list[str]:
        return [os.environ.get("LOCALAPPDATA", ""), os.path.expanduser(r"~\AppData\Local")]

    def create_protected(path: str, flags: int) -> int:
        """An opener of a new file that is closed to other users, whatever its folder hands down."""
        rules = "D:P" + "".join(f"(A;;FA;;;{account})" for account in (_user(), "SY", "BA"))
        descriptor = c_void_p()
        _require(_security.ConvertStringSecurityDescriptorToSecurityDescriptorW(rules, 1, byref(descriptor), None))
        try:
            attributes = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)
            _kernel.CreateFileW.restype = ctypes.c_ssize_t
            handle = _kernel.CreateFileW(path, _GENERIC_WRITE, 0, byref(attributes), _CREATE_NEW, _NORMAL_FILE, None)
            _require(handle != -1)
        finally:
            _kernel.LocalFree(descriptor)
        return msvcrt.open_osfhandle(handle, os.O_WRONLY | os.O_NOINHERIT)

    def is_protected(file: FileIO, status: os.stat_result) -> bool:
        """Whether only this user and administrators can write to it."""
        handle = c_void_p(msvcrt.get_osfhandle(file.fileno()))
        owner, rules, descriptor = c_void_p(), c_void_p(), c_void_p()
        if _security.GetSecurityInfo(
            handle, _FILE_OBJECT, _OWNER_AND_ACCESS_LIST, byref(owner), None, byref(rules), None, byref(descriptor)
        ):
            return False
        try:
            if not (owner and rules):  # with no list, everyone may do everything
                return False
            writers, rule = {_account(owner.value)}, ctypes.POINTER(c_uint32)()
            for index in range(ctypes.c_uint16.from_address(rules.value + 4).value):
                _require(_security.GetAce(rules, index, byref(rule)))
                if rule[0] & 0xFF != _DENIES and rule[1] & _WRITE_RIGHTS:  # its kind, its rights, then its account
                    writers.add(_account(ctypes.addressof(rule.contents) + 8))
            return writers <= {_user(), *_PRIVILEGED}
        finally:
            _kernel.LocalFree(descriptor)

    @contextlib.contextmanager
    def listing(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
        with os.scandir(folder) as entries:
            yield entries

    def handing_down(handle: int) -> dict[str, Any]:
        """The keywords with which `Popen` lets a child have this end of a pipe."""
        import subprocess  # a warm start needs none of it

        os.set_handle_inheritable(handle, True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}

    def formatted(text: bytes, arguments: Sequence[Any]) -> bytes:
        """What `printf` makes of the text and of a callback's `VARIADIC` arguments."""
        words, standard = (c_void_p * len(arguments))(*arguments), ctypes.c_uint64(2)
        size = libc["__stdio_common_vsprintf"](standard, None, c_size_t(0), text, None, words)
        if size < 0:
            return text
        result = ctypes.create_string_buffer(size + 1)
        libc["__stdio_common_vsprintf"](standard, result, c_size_t(size + 1), text, None, words)
        return result.value

    class CodeMemory:
        """Not Python's `mmap`, whose pages could never be made executable."""

        def __init__(self, nbytes: int) -> None:
            _kernel.VirtualAlloc.restype = c_size_t
            self.address = _kernel.VirtualAlloc(None, c_size_t(nbytes), _MEM_COMMIT_AND_RESERVE, _PAGE_READWRITE)
            _require(self.address)
            self.bytes = memoryview((ctypes.c_char * nbytes).from_address(self.address)).cast("B")

        def __del__(self, free: Any = _kernel.VirtualFree, pointer: Any = c_void_p, how: int = _MEM_RELEASE) -> None:
            free(pointer(self.address), None, how)

    def _make_executable(address: c_void_p, nbytes: c_size_t) -> bool:
        return bool(_kernel.VirtualProtect(address, nbytes, _PAGE_EXECUTE_READ, byref(c_uint32())))

    def _cpu_description() -> Sequence[object]:
        """CPUID tells the rest, but not which registers the system saves."""
        saved = _PF_AVX, _PF_AVX2, _PF_AVX512F
        return [_kernel.IsProcessorFeaturePresent(each) for each in saved] if MACHINE == "x86_64" else []

else:
    MACHINE = os.uname().machine
    PYTHON_IN_ENVIRONMENT = os.path.join("bin", "python")
    # ctypes has no variadic callback. These are every register that can hold an argument, and the stack beyond them.
    VARIADIC = (*[c_void_p] * 6, *[c_double] * 8, *[c_void_p] * MOST_VARIADIC_ARGUMENTS)
    libc = ctypes.pythonapi
    at_fork = os.register_at_fork

    _LIBRARIES = (libc,)
    _RENAMED: dict[str, str] = {}
    _CPUID_FUNCTION = f"{_CPUID} c3"

    def cache_homes() -> list[str]:
        return [os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")]

    def create_protected(path: str, flags: int) -> int:
        """The folder keeps others out; a readable file lets an image's builder open the folder to its user."""
        return os.open(path, flags, 0o644)

    def is_protected(file: FileIO, status: os.stat_result) -> bool:
        """Whether only this user and root can write to it."""
        return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022

    @contextlib.contextmanager
    def listing(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield os.scandir(descriptor)  # so the system looks up no whole path for each
        finally:
            os.close(descriptor)

    def handing_down(handle: int) -> dict[str, Any]:
        """The keywords with which `Popen` lets a child have this end of a pipe."""
        return {"pass_fds": [handle]}

    def formatted(text: bytes, arguments: Sequence[Any]) -> bytes:
        """`asprintf` has two fixed arguments, as the callback must, so it finds each where the caller put it."""
        result = c_char_p()
        asprintf = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, *VARIADIC)(("asprintf", libc))
        if asprintf(byref(result), text, *arguments) >= 0:
            text = result.value or b""
            libc.free(result)
        return text

    def map_over(address: int, size: int, descriptor: int) -> None:
        """Lay a file, read-only, over memory that is mapped already."""
        call = ctypes.CFUNCTYPE(c_size_t, c_size_t, c_size_t, c_int, c_int, c_int, c_size_t, use_errno=True)
        if call(("mmap", libc))(address, size, mmap.PROT_READ, mmap.MAP_PRIVATE | _MAP_FIXED, descriptor, 0) != address:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    class CodeMemory:
        """Memory for machine code. It is written first, and is never writable and executable at once."""

        def __init__(self, nbytes: int) -> None:
            self.bytes = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
            self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.bytes))

    def _make_executable(address: c_void_p, nbytes: c_size_t) -> bool:
        return not libc.mprotect(address, nbytes, mmap.PROT_READ | mmap.PROT_EXEC)

    def _cpu_description() -> Sequence[object]:
        with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
            return [line for line in itertools.takewhile(str.strip, file) if line.startswith(_CPU_FIELDS)]
        return []


def symbol(name: str) -> int | None:
    """The address of a C function that a kernel calls."""
    name = _RENAMED.get(name, name)
    for library in _LIBRARIES:
        if hasattr(library, name):
            return ctypes.cast(library[name], c_void_p).value
    return None


def kernel_triple(triple: str) -> str:
    """Kernels keep Windows' calling convention but are ELF objects, which we can map without LLVM."""
    return f"{triple}-elf" if triple.startswith("x86_64") and "-windows" in triple else triple


def seal(memory: CodeMemory) -> None:
    """Make it executable. On Arm, Linux then brings the instruction cache up to date."""
    if not _make_executable(c_void_p(memory.address), c_size_t(len(memory.bytes))):
        policies = "Arbitrary Code Guard" if WINDOWS else "the hardened runtime" if MACOS else _LINUX_POLICIES
        raise PermissionError(
            f"litejit runs compiled kernels, and this process may not make memory executable; look for {policies}"
        )


def require_executable_memory() -> None:
    """Call this before LLVM links anything: it ignores a refusal, and the code then crashes."""
    seal(CodeMemory(1))


def _capabilities(word: int) -> int:
    return int(ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", libc))(word))


def feature_words() -> list[int]:
    """What the CPU itself tells this process. Under Valgrind or an emulator, that is less than Linux lists."""
    if MACHINE != "x86_64":
        return [_capabilities(_AT_HWCAP), _capabilities(_AT_HWCAP2)]
    code = bytes.fromhex(_CPUID_FUNCTION)
    memory = CodeMemory(len(code))
    memory.bytes[:] = code
    seal(memory)
    leaves = [(c_uint32 * 4)(leaf, 0, subleaf, 0) for leaf, subleaf in _FEATURE_LEAVES]
    for registers in leaves:
        ctypes.CFUNCTYPE(None, c_void_p)(memory.address)(registers)
    leaves[0][1] = 0  # it numbers the core
    return [word for registers in leaves for word in registers]


def cpu_identity() -> tuple[object, ...] | None:
    """All that LLVM's view of the CPU depends on, where it is known."""
    return (listed, feature_words(), MACHINE) if (listed := _cpu_description()) else None


def x86_features() -> set[str]:
    """Linux's flags, without the vectors that Valgrind or an emulator hides."""
    flags = {word for line in _cpu_description() for word in str(line).split()}
    reported = feature_words()[5]
    return flags - {name for name, bit in (("avx2", 5), ("avx512f", 16)) if not reported >> bit & 1}


def arm_features() -> list[str]:
    """Those that kernels use and LLVM's own query misses."""

    def has(linux: tuple[int, int], macos: bytes, windows: int) -> bool:
        if sys.platform == "win32":
            return bool(_kernel.IsProcessorFeaturePresent(windows))
        if MACOS:
            value, size = c_int(), c_size_t(ctypes.sizeof(c_int))
            return not libc.sysctlbyname(macos, byref(value), byref(size), None, c_size_t(0)) and bool(value)
        return hasattr(libc, "getauxval") and bool(_capabilities(linux[0]) >> linux[1] & 1)

    return [name for name, places in _ARM_FEATURES.items() if MACHINE in ("aarch64", "arm64") and has(*places)]
