"""The share of labelled rows that are right, provably stable within a tolerance, and in range."""
