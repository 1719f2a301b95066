"""Enrol a folder of people, and print who appears in a video or in front of a camera.

Usage: python log_visitors.py PEOPLE/ SOURCE
"""

import sys

import faceproof as fp

people, source = sys.argv[1:]
with fp.Gallery("visitors.db") as gallery:
    for failure in gallery.add_folders(people).failed:
        print(failure.error, file=sys.stderr)
    for event in gallery.watch(source):
        if event.event == "identified":
            print(f"{event.name} arrived at {event.time:.1f} s.")
