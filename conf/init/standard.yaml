# The paper's equation 1.
_target_: glorot.network.initializations.standard
