# The paper's equation 16.
_target_: glorot.network.initializations.normalized
name: normalized
