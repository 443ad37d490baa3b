"""What does not run on Windows or under Wine. conftest.py reads this."""

CAPTURE_TESTS = {
    *("test_choosing.py", "test_control.py", "test_event_backend.py", "test_following.py"),
    *("test_gpu_path.py", "test_old_spools.py", "test_real_recordings.py", "test_several_gpus.py"),
    "test_windows.py",
}
"""The other files of tests/capture are written for Linux's signals, forks and compilers."""

SKIPPED = {
    "it needs Linux's signals": [
        "test_choosing.py::test_signals_pause_and_resume",
        "test_choosing.py::test_a_pause_sent_while_record_starts_is_held",
        "test_choosing.py::test_a_paused_recording_with_only_samples_is_not_called_empty",
    ],
    "it lays out Linux's libraries": [
        "test_gpu_path.py::test_cupti_is_found_in_the_targets_own_packages",
        "test_gpu_path.py::test_the_next_cupti_is_tried",
    ],
    "its stand-in for ncu or nsys is a script for Unix": [
        "test_metrics.py::test_a_run_keeps_stdout_for_data",
        "test_metrics.py::test_a_counter_is_asked_for",
        "test_metrics.py::test_a_missing_permission",
        "test_sqlite.py::test_a_report_is_exported_once",
        "test_sqlite.py::test_a_failed_export",
        "test_sqlite.py::test_cancelling_ends_nsys",
    ],
    "it needs the sanitizers of GCC or Clang": ["test_json_scanner.py::test_the_sanitizers_find_nothing"],
    "it needs the installed command": ["test_command_line.py::test_the_shell_completes"],
    "Windows lets nobody write over a mapped file": ["test_an_overwritten_file_can_be_reloaded[False"],
    "it needs a newer Qt than Wine 8 runs": ["test_files.py::test_a_dropped_file_opens"],
    "Wine 8 makes no symbolic links": ["-symlink_to]", "test_duplicates.py::test_a_run_counts_once_in"],
}
"""For each reason, parts of the ids of tests."""
