# -log P(y|x)
_target_: glorot.network.costs.nll
