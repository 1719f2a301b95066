"""Choose the task of the detector that a recipe names."""

from faceproof.training.detection.mtcnn import MtcnnTask
from faceproof.training.detection.recipe import DetectionRecipe
from faceproof.training.detection.yunet import YuNetTask
from faceproof.training.sources import TaskInputs


def detection_task(recipe: DetectionRecipe, inputs: TaskInputs) -> MtcnnTask | YuNetTask:
    return MtcnnTask(recipe, inputs) if recipe.network == "mtcnn" else YuNetTask(recipe, inputs)
