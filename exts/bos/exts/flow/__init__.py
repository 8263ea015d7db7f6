"""Flow awareness: each turn opens with what the chat has lately read, changed and run."""
