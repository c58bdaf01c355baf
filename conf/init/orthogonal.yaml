# A random orthogonal matrix (Saxe et al., 2014).
_target_: torch.nn.init.orthogonal_
