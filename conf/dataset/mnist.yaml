# MNIST (LeCun, Cortes and Burges): 50,000 / 10,000 / 10,000.
source: mnist
version: 1
scaling: auto
centered: false
path: null  # a local copy; null downloads the files
