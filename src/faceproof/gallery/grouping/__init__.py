"""Sort unlabelled photos and videos by person, into folders of crops."""
