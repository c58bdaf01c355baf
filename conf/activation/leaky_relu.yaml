# z = s above zero, and negative_slope * s below
_target_: torch.nn.LeakyReLU
negative_slope: 0.01
default_bias: 0.1
