# z = tanh(s)
_target_: torch.nn.Tanh
