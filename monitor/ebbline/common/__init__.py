"""What every other group may use: errors, settings, secrets, times and wording."""
