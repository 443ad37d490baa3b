"""The JSON of rocprofv3, which is not Chrome's."""
