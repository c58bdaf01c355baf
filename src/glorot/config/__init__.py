"""The settings of a run: schema, validation, serialization and identity."""
