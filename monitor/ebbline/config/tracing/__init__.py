"""What a loaded config says of how its datasets are made: their SQL, their columns, and guesses at their order."""
