"""Choosing models on evidence: the arena, shadow evals, and what they share."""
