"""Tables: from a file to cells, from cells to features."""
