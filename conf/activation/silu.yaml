# z = s / (1 + exp(-s))
_target_: torch.nn.SiLU
