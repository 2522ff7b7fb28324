"""Monte Carlo: many samples of a model, on threads or on a cluster."""
