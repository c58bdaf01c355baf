# Adam (Kingma and Ba, 2015), as in torch.optim.
_target_: torch.optim.Adam
betas: [0.9, 0.999]
eps: 1.0e-8
default_lr: 0.0001
