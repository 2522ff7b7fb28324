"""LiteRT's records of settings. Most of them tune its native libraries, and do nothing here."""

import enum
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import Self


class HardwareAccelerator(enum.IntFlag):
    """Models run on the CPU, so it must be among the flags."""

    CPU = 1
    GPU = 2
    NPU = 4


class CpuKernelMode(enum.IntEnum):
    """`REFERENCE` is `OpResolverType.BUILTIN_REF`, and `BUILTIN` is `BUILTIN_WITHOUT_DEFAULT_DELEGATES`."""

    DELEGATE = 0
    XNNPACK = 0
    REFERENCE = 1
    BUILTIN = 2


@dataclass
class CpuOptions:
    """Only `num_threads`, where 0 means one, and `kernel_mode` have an effect."""

    num_threads: int = 0
    kernel_mode: CpuKernelMode | None = None
    enable_ynnpack: bool = False
    xnnpack_flags: int | None = None
    xnnpack_weight_cache_path: str = ""


@dataclass
class GpuOptions:
    """For programs that ask for a GPU and fall back on the CPU."""

    enforce_f32: bool = False
    constant_tensor_sharing: bool = False
    infinite_float_capping: bool = False
    benchmark_mode: bool = False
    allow_src_quantized_fc_conv_ops: bool = False
    hint_waiting_for_completion: bool = False


@dataclass
class Options:
    """A group that is left out gets its defaults, and can be changed afterwards."""

    hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU
    cpu_options: Any = None
    gpu_options: Any = None
    qualcomm_options: Any = None
    intel_openvino_options: Any = None

    def __post_init__(self) -> None:
        self.cpu_options = self.cpu_options or CpuOptions()
        self.gpu_options = self.gpu_options or GpuOptions()
        self.qualcomm_options = self.qualcomm_options or SimpleNamespace()
        self.intel_openvino_options = self.intel_openvino_options or SimpleNamespace()

    @classmethod
    def create(cls) -> "Self":
        return cls()


@dataclass(frozen=True)
class EnvironmentOptions:
    """Where LiteRT finds its native libraries. litejit opens none of these paths."""

    runtime_path: str | None = None
    compiler_plugin_path: str = ""
    dispatch_library_path: str = ""
    compiler_cache_dir: str = ""


class Environment:
    """What LiteRT's models share. Here it only holds its options."""

    def __init__(self, options: EnvironmentOptions) -> None:
        self.options, self.closed = options, False

    @classmethod
    def create(
        cls,
        options: EnvironmentOptions | str | None = None,
        *,
        runtime_path: str | None = None,
        compiler_plugin_path: str = "",
        dispatch_library_path: str = "",
        compiler_cache_dir: str = "",
    ) -> "Self":
        """Give `options` or the keywords. A string stands for `runtime_path`."""
        if isinstance(options, str):
            if runtime_path is not None:
                raise ValueError("runtime_path was provided twice")
            options, runtime_path = None, options
        keywords = EnvironmentOptions(runtime_path, compiler_plugin_path, dispatch_library_path, compiler_cache_dir)
        if options is not None and keywords != EnvironmentOptions():
            raise ValueError("Pass either options or environment path shortcuts, not both")
        return cls(options or keywords)

    def close(self) -> None:
        """Models that were made with it go on working."""
        self.closed = True

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
