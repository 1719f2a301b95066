from tests.support.training_fixtures import lab, train

__all__ = ["lab", "train"]
