"""The stages of recognition (detect, align, inpaint, embed, pool), the jobs that run them, and `Recognizer`."""
