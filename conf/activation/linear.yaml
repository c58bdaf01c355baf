# z = s
_target_: glorot.network.activations.NoActivation
