# Half the squared distance from the softmax outputs to the one-hot label.
_target_: glorot.network.costs.quadratic
