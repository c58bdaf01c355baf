"""The only importer of Hydra: override syntax, config composition, launchers and sweepers."""
