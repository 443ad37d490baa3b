"""Writes Vulkan's headers into FOLDER/include, from the registry that the glad2 package carries.

Usage: python vulkan_header.py FOLDER
"""

import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

EXTENSIONS = (
    "VK_EXT_calibrated_timestamps",
    "VK_EXT_debug_marker",
    "VK_EXT_debug_report",
    "VK_EXT_debug_utils",
    "VK_EXT_host_query_reset",
    "VK_EXT_mesh_shader",
    "VK_EXT_multi_draw",
    "VK_EXT_shader_object",
    "VK_EXT_surface_maintenance1",
    "VK_EXT_swapchain_maintenance1",
    "VK_EXT_tooling_info",
    "VK_KHR_acceleration_structure",
    "VK_KHR_calibrated_timestamps",
    "VK_KHR_create_renderpass2",
    "VK_KHR_deferred_host_operations",
    "VK_KHR_device_group",
    "VK_KHR_draw_indirect_count",
    "VK_KHR_dynamic_rendering",
    "VK_KHR_external_semaphore_fd",
    "VK_KHR_get_physical_device_properties2",
    "VK_KHR_get_surface_capabilities2",
    "VK_KHR_performance_query",
    "VK_KHR_pipeline_library",
    "VK_KHR_present_wait",
    "VK_KHR_ray_tracing_pipeline",
    "VK_KHR_surface",
    "VK_KHR_swapchain",
    "VK_KHR_synchronization2",
    "VK_KHR_timeline_semaphore",
)


def feature_structures(registry: Element) -> dict[int, int]:
    """For each structure that holds only flags of device features, by its type's number: how many."""
    numbers = {}
    for owner in (*registry.iterfind("feature"), *registry.iterfind("extensions/extension")):
        for enum in owner.iterfind("require/enum[@extends='VkStructureType']"):
            if "offset" in enum.attrib:
                extension = int(enum.get("extnumber") or owner.attrib["number"])
                numbers[enum.get("name")] = 10**9 + 1000 * (extension - 1) + int(enum.attrib["offset"])
            elif "value" in enum.attrib:
                numbers[enum.get("name")] = int(enum.attrib["value"])
    found = {}
    for structure in registry.iterfind("types/type[@structextends]"):
        own_type, _, *flags = structure.findall("member")
        is_for_devices = "VkDeviceCreateInfo" in structure.attrib["structextends"].split(",")
        if is_for_devices and all(flag.findtext("type") == "VkBool32" for flag in flags):
            found[numbers[own_type.get("values")]] = len(flags)
    return found


def write_headers(folder: Path) -> None:
    glad = [sys.executable, "-m", "glad", "--quiet", "--reproducible", "--api=vulkan", f"--out-path={folder}"]
    subprocess.run([*glad, f"--extensions={','.join(EXTENSIONS)}", "c", "--mx"], check=True)
    features = feature_structures(fromstring(files("glad.files").joinpath("vk.xml").read_bytes()))
    lines = [f"{{{number}, {count}}},\n" for number, count in features.items()]
    (folder / "include/vulkan_features.inc").write_text("".join(lines))


if __name__ == "__main__":
    write_headers(Path(sys.argv[1]))
