"""Rules and outcome hooks: what BOS does when something happens."""
