"""Reads the names that CUDA, HIP, Vulkan, NCCL and the frameworks give to their events. Nothing else does."""

import re
from collections.abc import Iterator

import numpy as np

from lanescope.formats.categories import communication_pattern
from lanescope.formats.columns import ColumnDict
from lanescope.formats.operator_names import is_cublas_product
from lanescope.model.kinds import Kind
from lanescope.model.roles import Role, Vocabulary
from lanescope.model.strings import Strings

_API = re.compile(r"(?:__)?(?:cuda|cu|hip)(?=[A-Z])")
# After the library's prefix. The first that matches counts.
_CALLS = [
    (re.compile(pattern), role)
    for pattern, role in (
        (r"(?:Device|Thread|Ctx)Synchronize", Role.WAIT | Role.WHOLE_DEVICE),
        (r"EventSynchronize", Role.WAIT | Role.ON_EVENT),
        (r"StreamSynchronize", Role.WAIT),
        (r"StreamWaitEvent", Role.STREAM_WAIT | Role.ON_EVENT),
        (r"EventRecord", Role.RECORD),
        (r"(?:Event|Stream)Query", Role.QUERY),
        (r"GraphLaunch", Role.LAUNCH | Role.GRAPH),
        (r"Graph(?!ics)", Role.GRAPH),
        (r"(?:Ext)?(?:Module)?Launch", Role.LAUNCH),
        (r"Memcpy", Role.COPY),
        (r"Memset", Role.MEMSET),
        (r"(?:Mem|Host)?Free(?!Async)", Role.FREE | Role.DRAINS),
        (r"(?:Mem)?FreeAsync|(?:Mem)?HostUnregister|Mem(?:Release|Unmap)", Role.FREE),
        (
            r"Malloc|Host(?:Alloc|Malloc|Register)|Mem(?:Alloc|Host(?:Alloc|Register)|Create|Map|SetAccess)",
            Role.ALLOCATE,
        ),
    )
]
_VULKAN_CALLS = {
    "vkQueueSubmit": Role.LAUNCH,
    "vkQueueSubmit2": Role.LAUNCH,
    "vkQueuePresentKHR": Role.PRESENT,
    **dict.fromkeys(("vkAcquireNextImageKHR", "vkAcquireNextImage2KHR", "vkWaitForPresentKHR"), Role.ACQUIRE),
    **dict.fromkeys(("vkCreateGraphicsPipelines", "vkCreateComputePipelines"), Role.COMPILE),
    **dict.fromkeys(("vkCreateRayTracingPipelinesKHR", "vkCreateShadersEXT"), Role.COMPILE),
    "Present": Role.PRESENT,  # Direct3D's
    "vkQueueWaitIdle": Role.WAIT,
    "vkDeviceWaitIdle": Role.WAIT | Role.WHOLE_DEVICE,
    "vkWaitForFences": Role.WAIT | Role.ON_EVENT,
    "vkWaitSemaphores": Role.WAIT | Role.ON_EVENT,
    "vkAllocateMemory": Role.ALLOCATE | Role.SYNCHRONOUS,
    "vkFreeMemory": Role.FREE | Role.SYNCHRONOUS,
}
# oneAPI, MTIA and Ascend. What their other calls do is told from the work that they launch.
_OTHER_WAITS = re.compile(
    r"(?:ur|pi)(?:QueueFinish|Events?Wait)$|ze\w+Synchronize$|synchronizeStream$|AscendCL@aclrtSynchronize"
)
_MAY_BE_SYNCHRONOUS = Role.COPY | Role.ALLOCATE | Role.FREE
_COPY_WORDS = {"Pageable": Role.PAGEABLE, "DtoD": Role.WITHIN_DEVICE, "PtoP": Role.BETWEEN_DEVICES}
_OPERATOR = re.compile(
    r"(?:aten|autograd|torch|prims?|c10d|_c10d_functional|fbgemm|quantized|detach)(?:::|$)"
    r"|record_param_comms$|(?:nccl|gloo):"
)
_FRAME_START = re.compile(r"\$\S+ |<built-in |nn\.Module: ")
_FRAME_LINE = re.compile(r"\(\d+\): ")


def role_of(name: str) -> int:
    """The bits for each kind of event that might bear this name."""
    role = _call_role(name)
    if name.startswith("Memcpy DtoH"):
        role |= Role.TO_HOST
    for word, bit in _COPY_WORDS.items():
        if word in name:
            role |= bit
    role |= communication_role(name)
    if _FRAME_START.match(name) or ("): " in name and _FRAME_LINE.search(name)):
        role |= Role.FRAME
    elif _OPERATOR.match(name) or is_cublas_product(name) or name.rstrip("0123456789").endswith("Backward"):
        role |= Role.OPERATOR
    if name.startswith("autograd::engine::evaluate_function"):
        role |= Role.DELEGATED
    return int(role)


def communication_role(name: str) -> int:
    if not (pattern := communication_pattern(name)):
        return 0
    return int(Role.COMMUNICATION | (Role.COLLECTIVE if pattern.is_collective else 0))


def with_communication(names: Strings, roles: np.ndarray) -> np.ndarray:
    """Stored roles, with what today's patterns say of communication."""
    current = np.fromiter(map(communication_role, names), np.uint32, len(names))
    return roles & ~np.uint32(Role.COMMUNICATION | Role.COLLECTIVE) | current


def roles_from_work(calls: ColumnDict, work: ColumnDict) -> Iterator[tuple[int, Role]]:
    """The name of each call that started work, and its role. Both have `key`; calls `name`, work `kind`."""
    for kind, role in ((Kind.KERNEL, Role.LAUNCH), (Kind.COPY, Role.COPY), (Kind.MEMSET, Role.MEMSET)):
        own = np.isin(calls["key"], work["key"][work["kind"] == kind])
        for name in np.unique(calls["name"][own]).tolist():
            yield name, role


def is_lazy_loading(name: str) -> bool:
    """Whether a span that CUPTI calls overhead is CUDA loading code, as it also does with no profiler."""
    return name.lower() in ("lazy function loading", "runtime triggered module loading")


def _call_role(name: str) -> int:
    if not (prefix := _API.match(name)):
        return Role.WAIT if _OTHER_WAITS.match(name) else _VULKAN_CALLS.get(name, 0)
    role = next((role for pattern, role in _CALLS if pattern.match(name, prefix.end())), 0)
    return role | Role.SYNCHRONOUS if role & _MAY_BE_SYNCHRONOUS and "Async" not in name else role


VOCABULARY = Vocabulary(role_of, is_helper_thread=lambda name: "pt_autograd" in name)
