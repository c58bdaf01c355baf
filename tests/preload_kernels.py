"""Importing this module loads the default kernels, and compiles them if the cache is empty."""

from tempfile import TemporaryDirectory

from support import train

with TemporaryDirectory() as directory:
    train(updates=1, out=directory)
