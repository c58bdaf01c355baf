# z = s above zero, and alpha * (exp(s) - 1) below
_target_: torch.nn.ELU
alpha: 1.0
