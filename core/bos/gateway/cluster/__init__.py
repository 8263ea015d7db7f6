"""Several gateways as one service. The job queue holds the truth, and broadcasts bring it sooner."""
