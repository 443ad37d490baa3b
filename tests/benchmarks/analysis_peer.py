"""analysis_peer.py TRACE.json PYTHON: kernel, idle and overlap reports beside Holistic Trace Analysis.

TRACE.json is a large PyTorch trace, alone in its folder. PYTHON has HolisticTraceAnalysis installed. Every
figure is a whole new process, so imports and loading count. Lanescope starts with an empty cache.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEER = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_gpu_kernel_breakdown(visualize=False)
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
"""
OURS = """
import sys
import lanescope
trace = lanescope.open(sys.argv[1])
for report in ("kernels", "idle", "gpus"):
    trace.stats(report)
"""


def seconds(*command, **environment):
    began = time.perf_counter()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began


def main(trace, python):
    peer = seconds(python, "-c", PEER, Path(trace).parent)
    print(f"Holistic Trace Analysis  {peer:6.2f} s")
    with tempfile.TemporaryDirectory() as cache:
        for run in ("first", "second"):
            ours = seconds(sys.executable, "-c", OURS, trace, LANESCOPE_CACHE_DIR=cache)
            print(f"{f'Lanescope, {run} run':<25}{ours:6.2f} s  {peer / ours:5.1f} times as fast")


if __name__ == "__main__":
    main(*sys.argv[1:])
