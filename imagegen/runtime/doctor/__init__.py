"""`imagegen-launch doctor`: whether this container is fit for the job. Probes read; decisions are pure."""
