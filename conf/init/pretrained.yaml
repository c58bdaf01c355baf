# Standard weights, then each hidden layer in turn trained as a denoising auto-encoder.
_target_: glorot.network.initializations.standard
pretraining:
  updates: 50000  # per layer
  lr: 0.001
  noise: 0.25  # the fraction of inputs set to zero
