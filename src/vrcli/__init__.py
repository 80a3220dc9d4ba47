"""Find out which source made the AI say that."""
