"""Tells a program's own code from that of its interpreter, its packages and the system."""

import re
import sys
from collections.abc import Iterable
from enum import IntEnum
from functools import cache

from lanescope.model.call_stacks import Frame

_PACKAGES = re.compile(
    r"/(?:site|dist)-packages/|/lanescope_capture/|/lanescope/api/"
    # Code that a library generated or downloaded.
    r"|/torchinductor_[^/]*/|/\.cache/|/\.triton/|^<(?!ipython-input|python-input|frozen )"
)
_STANDARD = re.compile(r"/lib(?:64)?/python\d\.\d+t?/|/Scripts/[^/]+\.exe/|^<frozen |^$")
_INSTALLATION = re.compile(r".*/(?:(?:site|dist)-packages|lib(?:64)?/python\d\.\d+t?|Lib|bin|Scripts)(?=/)")
_WINDOWS_STANDARD = re.compile(r"[A-Za-z]:/.*[Ll]ib/$")
_SYSTEM_FOLDERS = re.compile(
    r"^/(?:usr/)?(?:lib\w*|include)/|^/usr/local/include/|^/opt/(?:rocm|nvidia)|/sysroot/"
    r"|/cuda(?:-[\d.]+)?/(?:include|lib\w*|targets|bin)/"
    r"|/targets/\w+-linux/|/include/(?:c\+\+|cccl|thrust|cub|crt)/|/(?:site|dist)-packages/|/tmpxft_"
    r"|/(?:cuda_runtime|cuda_runtime_api|device_functions)\.h$|\.cudafe1\."
)
_SYSTEM_MODULES = re.compile(
    r"^\[|(?:^|/)(?:ld-|lib(?:c|m|dl|rt|pthread|stdc\+\+|c\+\+|gcc_s|g?omp|amdhip64|hsa-runtime64)[.-]"
    r"|lib(?:cuda|cupti|cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc|nvidia-|nvJit|ToolsInjection"
    r"|lanescope|python\d))[^/]*$"
)
# For frames with no file: the CUDA runtime, which is linked into a program by default, and templates.
_LINKED_IN = re.compile(
    r"cuda[A-Z]|__cuda|libcudart_|__libc_|nvtx[A-Z]|(?:cudart|std|__gnu_cxx|thrust|cub|cuda|nvtx3)::"
)
_GENERATED = re.compile(r"_*(?:wrapper_)?_device_stub_|_start$")
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)")
WELL_KNOWN_PACKAGES = frozenset(
    [
        *("torch", "torchvision", "torchaudio", "torchmetrics", "torchrec", "functorch", "triton", "apex"),
        *("transformers", "accelerate", "datasets", "diffusers", "peft", "tokenizers", "safetensors", "timm"),
        *("lightning", "pytorch_lightning", "lightning_fabric", "lightning_utilities", "deepspeed"),
        *("megatron", "transformer_engine", "flash_attn", "flashinfer", "xformers", "vllm", "sglang", "ray"),
        *("jax", "jaxlib", "flax", "optax", "cupy", "numpy", "scipy", "pandas", "sympy", "einops", "PIL"),
        *("tqdm", "wandb", "tensorboard", "packaging", "typing_extensions"),
    ]
)


class Owner(IntEnum):
    """Whose code a frame is."""

    SYSTEM = 0
    """The standard library, the interpreter, the C library, or a GPU vendor's libraries."""
    PACKAGE = 1
    USER = 2


class LibraryCode:
    def __init__(self, library_folders: Iterable[str], user_code: Iterable[str] = ()) -> None:
        """`user_code` holds packages, folders and files that count as the user's wherever they are."""
        self._folders = tuple({f"{folder.rstrip('/')}/" for folder in library_folders if folder.strip("/")})
        self._windows_standard = tuple(filter(_WINDOWS_STANDARD.match, self._folders))
        self._launchers = {f"{folder.partition('/lib')[0]}/bin" for folder in self._folders}
        self._widened = [f"/{part.strip('/')}/" for part in user_code if part.strip("/")]
        self._python_owner = cache(self._owner_of_python_file)

    def owner(self, frame: Frame) -> Owner:
        if not frame.module:
            return self._python_owner(frame.file)
        if self._is_widened(frame.file) or self._is_widened(frame.module):
            return Owner.USER
        is_system = (
            _SYSTEM_MODULES.search(frame.module)
            or _SYSTEM_FOLDERS.search(frame.module)
            or _SYSTEM_FOLDERS.search(frame.file)
            or _GENERATED.match(name := qualified_name(frame.function))
            or (not frame.file and _LINKED_IN.match(name))
        )
        return Owner.SYSTEM if is_system else Owner.USER

    def _is_widened(self, path: str) -> bool:
        return any(part in f"/{path}/" for part in self._widened)

    def _owner_of_python_file(self, file: str) -> Owner:
        if self._is_widened(file):
            return Owner.USER
        if _PACKAGES.search(file):
            return Owner.PACKAGE
        folder, _, name = file.rpartition("/")
        # An installed command, such as torchrun, only calls its package.
        if _STANDARD.search(file) or (folder in self._launchers and "." not in name):
            return Owner.SYSTEM
        if file.startswith(self._windows_standard):
            return Owner.SYSTEM
        if f"{file}/".startswith(self._folders):
            return Owner.SYSTEM if top_level_name(file) in sys.stdlib_module_names else Owner.PACKAGE
        return Owner.USER


def without_installation(file: str) -> str:
    """A library's file, from the slash after the folder that it is installed in."""
    return file[found.end() :] if (found := _INSTALLATION.match(file)) else file


def top_level_name(file: str) -> str:
    """The package or module of a file whose path is relative to `sys.path`."""
    return file.partition("/")[0].removesuffix(".py")


def qualified_name(function: str) -> str:
    """A C++ function's name with its namespaces, but with no return type, templates or parameters."""
    count = 1
    while count:
        function, count = _INNERMOST_BRACKETS.subn("", function)
    words = [word for word in function.replace(" const::", "::").split() if word not in ("const", "&", "&&")]
    return words[-1].removeprefix("::") if words else ""
