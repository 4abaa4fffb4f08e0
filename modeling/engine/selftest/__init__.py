"""`python -m modeling.engine.selftest` checks every model on this machine, without a download."""
