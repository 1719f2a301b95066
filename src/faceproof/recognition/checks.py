"""A user's own check of each face, such as a liveness model, which can veto it."""

from collections.abc import Callable

import numpy as np

from faceproof.errors import FaceproofError, UsageError
from faceproof.geometry.faces import Face
from faceproof.runtime.user_code import UserCode, is_reference

CheckArgument = str | Callable[[np.ndarray, Face | None], str | bool | None]


class FaceCheck:
    """Calls `function(photo, face)`. Only None, True or an empty text lets the face pass."""

    def __init__(self, function: CheckArgument) -> None:
        if not callable(function) and not is_reference(function):
            raise UsageError(f'A check is a function or "module:function", not {function!r:.80}.')
        self._code = UserCode(function)

    def veto(self, image: np.ndarray, face: Face | None) -> str | None:
        """Return the reason why the face in this RGB image is refused, or None if it passes."""
        try:
            answer = self._code(image, face)
        except FaceproofError as error:
            return str(error)
        if answer is None or isinstance(answer, str):
            return answer or None
        if isinstance(answer, bool | np.bool_):
            return None if answer else f"{self._code.name} returned False."
        return f"{self._code.name} returned a {type(answer).__name__}, and not None, True, False or a reason."
