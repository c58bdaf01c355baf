# Every key can be set on the command line: python run.py activation=softsign lr=0.003
# docs/settings.md describes them.
defaults:
  - _self_
  - activation: tanh
  - init: normalized
  - cost: nll
  - dataset: shapeset
  - optimizer: sgd
  - schedule: constant
  - condition: null
  - experiment: null

init:
  gain: 1.0
bias: auto  # initial hidden biases: the activation's default_bias, or else 0
depth: 5
width: 1000  # or a list, one per layer
norm: none  # or layer, batch
residual: false
lr: auto  # from rates.yaml; or a number; or best
schedule:
  warmup: 0
  updates: null  # where a decay reaches 0; null means `updates`
weight_decay: 0.0
batch_size: 10
updates: 100000  # the paper's curves run to 2.5e6
seed: 0

# Runtime settings: like `updates`, these are not part of a run's identity.
out: results/local
device: auto
engine: auto
threads: auto
tf32: false
tensorboard: false
checkpoint_seconds: 20
