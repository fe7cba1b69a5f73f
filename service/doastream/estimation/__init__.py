"""From windows to sources: the likelihood fit, the count, the classical methods and channel health."""
