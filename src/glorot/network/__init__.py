"""The equations: activations, initializations, costs, the network, optimizers and schedules."""
