"""Files that ship with Lanescope."""
