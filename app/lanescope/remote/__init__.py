"""`record --ssh`: one Lanescope has another record a program, over a single ssh connection."""
