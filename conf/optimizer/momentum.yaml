# SGD with momentum, as in torch.optim.
_target_: torch.optim.SGD
momentum: 0.9
default_lr: 0.001
