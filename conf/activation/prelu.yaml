# A leaky ReLU whose slopes are learned. `units` stands for the width of each layer.
_target_: torch.nn.PReLU
num_parameters: units
init: 0.25
default_bias: 0.1
