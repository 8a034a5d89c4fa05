"""One self-contained HTML page about a matrix and its last build."""
