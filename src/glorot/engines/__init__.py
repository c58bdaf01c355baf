"""Engines apply updates to a network. `protocol.py` defines their interface."""
