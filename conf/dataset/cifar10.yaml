# CIFAR-10 (Krizhevsky): 40,000 / 10,000 / 10,000.
source: cifar10
version: 1
scaling: auto
centered: false
path: null  # a local copy; null downloads the files
