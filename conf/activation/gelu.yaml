# z = s * Phi(s), where Phi is the standard normal distribution function
_target_: torch.nn.GELU
