"""Error rates, thresholds and confidence intervals, computed from scores and labels."""
