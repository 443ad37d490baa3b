"""Runs a program under the recorder. Imports nothing from the viewer."""
