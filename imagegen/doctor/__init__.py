"""`imagegen doctor`: whether this host can build and run the images. Probes read; decisions are pure."""
