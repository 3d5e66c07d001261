"""What is measured, and how. A metric that only one type of check uses is in that check's file."""
