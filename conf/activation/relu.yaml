# z = max(0, s)
_target_: torch.nn.ReLU
default_bias: 0.1
