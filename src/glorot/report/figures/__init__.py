"""The report's figures. Each raises NotApplicableError if the runs don't suit it."""
