"""The SQLite files of Nsight Systems and nvprof."""
