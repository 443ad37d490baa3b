"""The timeline: which lanes show, how they are drawn, and what the mouse does there."""
