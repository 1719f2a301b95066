"""Decide whether two photos show the same person, and find the blur at which the match breaks.

Usage: python verify_pair.py A.jpg B.jpg
"""

import sys

import faceproof as fp

first, second = sys.argv[1:]
recognizer = fp.Recognizer()
verdict = recognizer.verify(first, second, fmr=1e-3)
print("Match" if verdict.match else "No match", f"at a similarity of {verdict.similarity:.3f}.")

if verdict.match:
    stressed = fp.stress(recognizer, first, second, "defocus")
    if stressed.breaking_step is not None:
        print(f"It breaks with {stressed.steps[stressed.breaking_step].words}.")
