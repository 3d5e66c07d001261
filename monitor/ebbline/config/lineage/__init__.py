"""Works out which dataset feeds which."""
