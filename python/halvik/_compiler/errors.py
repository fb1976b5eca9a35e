"""The ways in which a model is refused. Each has the code of the error that a user gets."""


class RefusalError(Exception):
    """A model can't be compiled, for a reason that the message gives in full."""

    code = "INVALID_ARGUMENT"
    subject: str | None = None

    def blame(self, subject: str) -> None:
        """Names what is refused, such as a node, unless something inside that has been named."""
        self.subject = self.subject or subject

    def __str__(self) -> str:
        return f"{self.subject}: {self.args[0]}" if self.subject else str(self.args[0])


class InvalidError(RefusalError):
    """The model, or an option, breaks a rule."""


class UnsupportedError(RefusalError):
    """The model is valid, but needs something that Halvik or the device lacks."""

    code = "UNIMPLEMENTED"


class MismatchError(RefusalError):
    """A new module fails its check. Other flags may mend that."""

    code = "DATA_LOSS"


def brief(error: BaseException, length: int = 400) -> str:
    """Another library's error, on one line."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= length else text[:length] + "..."
