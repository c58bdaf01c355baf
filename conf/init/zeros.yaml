# Shows why weights must differ: the hidden units stay identical.
_target_: torch.nn.init.zeros_
