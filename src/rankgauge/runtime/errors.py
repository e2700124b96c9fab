"""What rankgauge raises and warns about."""

__lazy_modules__ = ["difflib"]

import difflib
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager

_MOST_NAMES_LISTED = 30
# Controls, format characters, halves of surrogate pairs, and separators of lines and paragraphs.
_UNSEEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}
# Persian, Hindi and emoji need these beside their own characters.
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"
# The other format characters of ordinary text. None changes its direction.
_ORDINARY = "|".join(
    [
        r"[\u0600-\u0605\u06dd\u070f\u0890\u0891\u08e2\U000110bd\U000110cd]",  # visible signs
        r"(?<=[\u1820-\u18aa])\u180e",  # Mongolian's vowel separator
        r"\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f",  # a flag such as Scotland's
    ]
)


class InputError(ValueError):
    """The input cannot be evaluated; the message gives the cause and the fix."""

    def __str__(self) -> str:
        return printable(super().__str__())


class FailedPassError(InputError):
    """Rows could not be read, kept or moved, whatever they hold. No result may follow."""


class UndefinedMetricWarning(UserWarning):
    """A value is NaN because the data does not define it; the message says why."""


@contextmanager
def prefixed(place: object) -> Iterator[None]:
    """Start the message of an `InputError` with where it arose.

    Parsers and walks recurse as deep as their input goes, so a `RecursionError` becomes one too.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except RecursionError:
        raise nested_too_deeply(place) from None


def nested_too_deeply(place: object) -> InputError:
    return InputError(f"{place} is nested too deeply to be read. Flatten its lists and tables.")


def warn_undefined(subject: str, reason: str, depth: int = 0) -> None:
    """Warns at the caller of the public function, which is `depth` calls above this one."""
    message = printable(f"{subject} is undefined: {reason}")
    warnings.warn(message, UndefinedMetricWarning, stacklevel=3 + depth)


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
    """The text with invisible characters spelt out, so that a name cannot steer what shows it."""

    def is_seen(character: str) -> bool:
        return unicodedata.category(character) not in _UNSEEN

    def spelt_out(found: re.Match[str]) -> str:
        around = text[max(found.start() - 1, 0) : found.end() + 1]
        joins = found[0] in _JOINERS and any(is_seen(c) and not c.isascii() for c in around)
        return found[0] if found[1] or joins or is_seen(found[0]) else ascii(found[0])[1:-1]

    return text if text.isprintable() else re.sub(f"({_ORDINARY})|[^ -~]", spelt_out, text)
