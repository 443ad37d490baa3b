"""Readers and writers for every trace format."""
