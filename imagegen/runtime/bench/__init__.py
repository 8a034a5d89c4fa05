"""`imagegen-launch bench`: the bandwidth of an all-reduce across the job."""
