"""Files to typed values, each value knowing the file it came from."""
