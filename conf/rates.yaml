# The rates behind lr=auto, chosen on validation error. Written by scripts/reproduce.
- {dataset: shapeset, activation: tanh, init: normalized, depth: 5, lr: 0.01, updates: 1000000}
- {dataset: shapeset, activation: tanh, init: standard, depth: 5, lr: 0.03, updates: 500000}
- {dataset: shapeset, activation: softsign, init: standard, depth: 5, lr: 0.01, updates: 700000}
- {dataset: shapeset, activation: abs, init: normalized, depth: 5, lr: 0.003, updates: 500000}
- {dataset: shapeset, activation: abs, init: local, depth: 5, lr: 0.001, updates: 500000}
- {dataset: shapeset, activation: tanh, init: pretrained, depth: 5, lr: 0.01, updates: 500000}
