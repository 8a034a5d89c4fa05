"""Facts of the machine that imagegen runs on. They reach generated files through .env alone."""
