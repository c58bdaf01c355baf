# An optimizer that has no kernel.
_target_: torch.optim.AdamW
