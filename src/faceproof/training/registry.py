"""The tasks that a recipe's `task` key can name.

To add one, write a package with a subclass of `Recipe` in `recipe.py` and a subclass of `Task` in `task.py`, and enter
it here. Packages are imported only when they are used, so a task may lie in a layer above `training`, and recipes can
be read without PyTorch.
"""

from typing import NamedTuple


class TaskEntry(NamedTuple):
    package: str  # It is relative to `faceproof`.
    recipe_class: str
    builder: str  # This class or function in `task.py` takes the recipe and `TaskInputs`.
    takes_validate: bool = False  # Whether the user may name other data to validate on.


TASKS = {
    "recognition": TaskEntry("training.recognition", "RecognitionRecipe", "RecognitionTask", takes_validate=True),
    "hardening": TaskEntry("hardening", "HardeningRecipe", "HardeningTask", takes_validate=True),
    "detection": TaskEntry("training.detection", "DetectionRecipe", "detection_task"),
    "completion": TaskEntry("training.completion", "CompletionRecipe", "CompletionTask"),
    "spotting": TaskEntry("training.spotting", "SpottingRecipe", "SpottingTask"),
    "aggregation": TaskEntry("training.aggregation", "AggregationRecipe", "AggregationTask"),
    "classification": TaskEntry("training.classification", "ClassificationRecipe", "classification_task"),
}
