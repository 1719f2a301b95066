"""Run a job over chunks of items, in this process, in worker processes or on a Dask cluster, and show progress."""
