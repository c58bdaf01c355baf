# Preserves the variance of the forward pass (LeCun et al., 1998).
_target_: glorot.network.initializations.lecun
