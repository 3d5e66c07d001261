"""Lists incidents, and takes what people say of them: acknowledgements, verdicts, silences and missed faults."""
