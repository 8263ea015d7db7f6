"""The arena: several models take one prompt, and you keep the best result."""
