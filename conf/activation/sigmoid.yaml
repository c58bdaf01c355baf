# z = 1 / (1 + exp(-s))
_target_: torch.nn.Sigmoid
