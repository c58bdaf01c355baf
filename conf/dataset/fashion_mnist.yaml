# Fashion-MNIST (Zalando Research): 50,000 / 10,000 / 10,000.
source: fashion_mnist
version: 1
scaling: auto
centered: false
path: null  # a local copy; null downloads the files
