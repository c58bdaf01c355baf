# An ELU scaled to preserve mean 0 and variance 1 under init=lecun (Klambauer et al., 2017)
_target_: torch.nn.SELU
