# Each parameter's rate is lr / (damping + the standard deviation of its gradient over examples).
_target_: glorot.network.second_order.GradientVariance
damping: 0.001
interval: 2000  # updates between estimates
example_count: 300  # training examples per estimate
default_lr: 0.0001
