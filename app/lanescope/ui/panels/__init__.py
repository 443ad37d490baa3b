"""The dockable panels. Each is a thin view of an analysis."""
