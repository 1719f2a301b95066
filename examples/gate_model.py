"""Audit a model under masks, and fail if it rejects over a tenth of the unaltered pairs.

Usage: python gate_model.py PEOPLE/ MODEL
"""

import sys

import faceproof as fp

people, model = sys.argv[1:]
audit = fp.audit(fp.Recognizer(model), people, conditions=["mask"], require="clean:fnmr<=0.1")
print(*audit.recommendation, f"The report is {audit.save('report')}.", sep="\n")
sys.exit(3 if audit.unmet else 0)
