"""Running many variants of one config, on threads, processes or a cluster."""
