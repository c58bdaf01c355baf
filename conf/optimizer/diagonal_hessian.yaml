# Each parameter's rate is lr / (damping + its entry on the Gauss-Newton diagonal).
_target_: glorot.network.second_order.DiagonalHessian
damping: 1.0e-5
interval: 2000  # updates between estimates
example_count: 300  # training examples per estimate
default_lr: 3.0e-7  # at width 1,000; lr=auto is higher for a narrower network
