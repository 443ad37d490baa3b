"""JSON as profilers write it: huge, cut short, and not quite valid."""
