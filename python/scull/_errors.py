"""The exceptions that the library's failures become. Each holds the library's message."""


class Error(Exception):
    """Any failure that Scull reports."""


class InvalidError(Error, ValueError):
    """A bad argument, model or batch."""


class NotFoundError(Error):
    """There is no such file, checkpoint or weight."""


class DamagedError(Error):
    """A file is cut short or fails its checksum, or a model lacks one of its files."""


class UnsupportedError(Error, NotImplementedError):
    """Scull, or this build of it, cannot do that."""


class ExhaustedError(Error, MemoryError):
    """Memory or disk space has run out."""


# The keys are the values of ScullStatus in scull.h.
ERRORS_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidError,
    2: NotFoundError,
    3: DamagedError,
    4: UnsupportedError,
    5: ExhaustedError,
}
