# Plain stochastic gradient descent, as in the paper.
_target_: torch.optim.SGD
