"""Shadow evals: real turns are captured, replayed with other models or prompts, and scored."""
