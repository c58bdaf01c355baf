# z = s / (1 + |s|)
_target_: torch.nn.Softsign
