"""Several machines that share one PostgreSQL database."""
