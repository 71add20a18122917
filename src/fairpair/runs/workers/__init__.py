"""Episodes in other processes than the run's own: on this machine, or on Dask workers."""
