"""Jobs: the run folder, shards, stages and the executors that run them."""
