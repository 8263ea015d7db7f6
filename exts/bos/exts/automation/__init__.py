"""Work that nobody attends: queued runs, schedules and rules."""
