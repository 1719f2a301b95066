"""The audit: its conditions, its run, its findings and its page."""
