"""Suggesting the name that a misspelt one stands for. When in doubt, it suggests nothing."""

import re
from collections.abc import Iterable

#: How many letters the differing words must have before one, or two, typing errors are assumed.
_LETTERS_FOR_ERRORS = (3, 8)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that is a typing error or two away, whatever its case and punctuation.

    Failing that, it is the only one with a word more or less, as "max_attempts" is for "attempts".
    """
    own = _words(name)
    others = {each: _words(each) for each in known}
    for errors in range(len(_LETTERS_FOR_ERRORS) + 1):
        for each, words in others.items():
            if _is_misspelling(own, words, errors):
                return each
    related = [each for each, words in others.items() if _has_one_more_word(own, words)]
    return related[0] if len(related) == 1 else None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _is_misspelling(one: list[str], other: list[str], errors: int) -> bool:
    # Count only the words that differ, so that "min_delay" is not taken for "max_delay".
    shared = set(one) & set(other)
    letters = max(sum(len(word) for word in words if word not in shared) for words in (one, other))
    if errors and letters < _LETTERS_FOR_ERRORS[errors - 1]:
        return False
    return _is_within("".join(one), "".join(other), errors)


def _is_within(one: str, other: str, errors: int) -> bool:
    """An error is a letter that is added, left out, changed, or swapped with the next."""
    if not errors or one == other or abs(len(one) - len(other)) > errors:
        return one == other
    while one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[:2][::-1]:
        rests.append((one[2:], other[2:]))
    return any(_is_within(*rest, errors - 1) for rest in rests)


def _has_one_more_word(one: list[str], other: list[str]) -> bool:
    return bool(one and other) and len(set(one) ^ set(other)) == 1
