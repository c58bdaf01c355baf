"""The run directory: checkpoint, result files and the `Run` reader."""
