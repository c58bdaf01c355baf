# Orthogonal weights, rescaled so that each layer's s has variance 1 on training inputs
# (Mishkin and Matas, 2016).
_target_: glorot.network.initializations.lsuv
