"""What rankgauge raises and warns about."""

import difflib
import unicodedata
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager

_MOST_NAMES_LISTED = 30


class InputError(ValueError):
    """The input cannot be evaluated; the message gives the cause and the fix."""


class FailedPassError(InputError):
    """Rows could not be read, kept or moved, whatever they hold. No result may follow."""


class UndefinedMetricWarning(UserWarning):
    """A value is NaN because the data does not define it; the message says why."""


@contextmanager
def prefixed(place: object) -> Iterator[None]:
    """Start the message of an `InputError` with where it arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def warn_undefined(subject: str, reason: str, depth: int = 0) -> None:
    """The warning points at the caller of the public function, `depth` calls above this one."""
    warnings.warn(f"{subject} is undefined: {reason}", UndefinedMetricWarning, stacklevel=3 + depth)


def unknown_name(kind: str, name: object, known: Collection[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest match."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    guess = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(map(repr, list(known)[:_MOST_NAMES_LISTED]))
    if len(known) > _MOST_NAMES_LISTED:
        listed += f" and {len(known) - _MOST_NAMES_LISTED} more"
    choices = f"Choose from {listed}." if known else "There are none to choose from."
    return InputError(f"Unknown {kind} {name!r}.{guess} {choices}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """With control codes spelt out, so that a name in a log cannot steer the terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)
