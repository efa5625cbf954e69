"""What a study may say, and what it expands to."""
