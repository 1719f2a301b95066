"""The page frame, plots, drawings and wording that all reports share."""
