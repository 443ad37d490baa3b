"""The warnings about Vulkan's work: what was not timed, and why."""

from collections.abc import Callable, Iterator

from lanescope.formats.spool.vulkan.rows import Vulkan
from lanescope.support.text import short_name
from lanescope.support.units import count_text
from lanescope_capture.spool.layout import Untimed

_BUFFERS = {
    Untimed.NO_TIMESTAMPS: "the queue has no timestamps",
    Untimed.NO_HOST_RESET: "a copy or video queue needs hostQueryReset, which could not be enabled",
    Untimed.DEVICE_GROUP: "the device is a group of several GPUs",
    Untimed.PROTECTED: "protected work takes no timestamps",
    Untimed.UNKNOWN_STRUCTURE: "the submit had an extension that the layer does not know",
    Untimed.NO_RESOURCES: "the layer ran out of queries or memory, or too many submits were pending",
    Untimed.BAD_TIMESTAMPS: "the driver gave no timestamps, or impossible ones",
    Untimed.WRAPPED: "the queue's clock may have wrapped around before they were read",
}
_RANGES = {
    Untimed.RANGE_WITHOUT_QUERY: "the layer ran out of queries",
    Untimed.RANGE_IN_SIMULTANEOUS_BUFFER: "a buffer with SIMULTANEOUS_USE could overwrite its own queries",
    Untimed.RANGE_ON_COPY_QUEUE: "a copy or video queue times them only in primary ONE_TIME_SUBMIT buffers",
    Untimed.RANGE_AMONG_SECONDARIES: "a subpass of secondary buffers takes no timestamp of its own",
    Untimed.RANGE_IN_SUSPENDED_PASS: "a suspended render pass takes no timestamp",
    Untimed.RANGE_IN_PAUSE: "the command buffer was recorded during a pause",
}
_PRESENTS = {
    Untimed.PRESENT_WITHOUT_RESULT: "the driver gave none",
    Untimed.PRESENT_BAD_TIME: "the driver's time was impossible, or on a clock that could not be read",
    Untimed.PRESENT_TIMED_BY_PROGRAM: "the program uses the driver's timing itself, and is left to it",
    Untimed.PRESENT_UNDER_OLD_VALIDATION: "validation layers before 1.4.335 cannot pass the request on",
}


def about(vulkan: Vulkan, process: str, at: Callable[[int], str]) -> Iterator[str]:
    for why, count in vulkan.untimed.items():
        buffers = f"{count_text(count, 'command buffer')} of {process}"
        if why == Untimed.UNCALIBRATED:
            yield (
                f"The driver has no calibrated timestamps, so {buffers} were placed by their submits. "
                "Their lengths are right, but they may be shown too early."
            )
        elif why in _BUFFERS:
            yield f"Could not time {buffers}: {_BUFFERS[why]}."
        elif why in _PRESENTS:
            yield f"No display time for {count_text(count, 'present')} of {process}: {_PRESENTS[why]}."
        else:
            ranges = count_text(count, "label, render pass or draw", "labels, render passes or draws")
            yield f"Could not time {ranges} of {process}: {_RANGES[why]}."
    for time_ns in vulkan.lost_ns:
        yield f"{process} lost its Vulkan device at {at(time_ns)}. Work that was pending then has no times."
    if vulkan.unfinished:
        time_ns, name = vulkan.unfinished[0]
        yield (
            f"{count_text(len(vulkan.unfinished), 'submit')} of {process} had not finished when last seen, "
            f"starting with {short_name(name)} at {at(time_ns)}. Each is an 'Unfinished' mark on its queue."
        )
