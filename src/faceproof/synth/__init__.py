"""The parametric face generator (Kortylewski et al., section 3)."""
