"""Questions about a trace, each answered by one pure function."""
