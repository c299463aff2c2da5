"""Errors that are shown to users as one message, without a traceback."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message names it and the cause."""


class ModelError(RuntimeError):
    """A model failed on a sound picture."""


def transposing(arrays: str) -> str:
    """The advice for arrays that seem to be the other way round."""
    return f"Signals and atoms are rows here, where SPAMS has columns: transpose, and pass {arrays}"
