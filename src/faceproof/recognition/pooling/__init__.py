"""The pooling stage, which turns the faces of a video or a set into one template for each person."""
