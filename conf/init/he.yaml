# For rectifiers (He et al., 2015).
_target_: glorot.network.initializations.he
