"""How a reading is judged. A rule that only one type of check uses is in that check's file."""
