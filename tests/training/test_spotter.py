import cv2
import numpy as np
import pytest

import faceproof as fp
from faceproof.recognition.recognizer import backend_of
from faceproof.training.spotting.task import thin_parts


def test_a_piece_is_thin_only_if_all_of_it_is():
    line, block = np.zeros((2, 100, 100), np.uint8)
    cv2.line(line, (5, 5), (95, 30), 1, 6)
    block[50:80, 10:40] = block[60:63, 40:90] = 1  # with a thin tail
    np.testing.assert_array_equal(thin_parts((line | block) > 0, 12), line > 0)
    np.testing.assert_array_equal(thin_parts((line | block) > 0, 34), (line | block) > 0)
    assert not thin_parts(line > 0, 3).any()


@pytest.mark.slow
def test_a_spotter_learns_to_tell_words_from_blocks_and_its_export_loads(train):
    occlusions = [{"kind": "word", "level": 0.3}, {"kind": "rectangle", "level": 0.15}]
    augment = {"degradations": occlusions, "afterwards": []}
    small = {"aligned": "custom", "size": 72, "batch": 8, "validation": {"people": 12, "times": 1}}
    made = train("spotter", **small, steps=200, augment=augment, scenes={"transparent": 0, "overlap": 0})
    assert made.figures_before["thin_spotted"] == 0
    assert min(made.figures.values()) > 0.6
    assert "a spotter with" in backend_of(fp.Recognizer(spotter=made.model)).inpainter.description


def test_what_a_spotter_cannot_take_is_named(train):
    with pytest.raises(fp.UsageError, match="Leave out --validate"):
        train("spotter", validate="people")
    with pytest.raises(fp.UsageError, match="no parts to `freeze`"):
        train("spotter", freeze=["layers"])
