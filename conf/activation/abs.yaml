# z = |s|
_target_: glorot.network.activations.Abs
default_bias: 0.1
