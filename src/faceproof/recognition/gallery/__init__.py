"""Enrolled people: the file, the search, and the class that users hold."""
