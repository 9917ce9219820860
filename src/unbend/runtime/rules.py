"""Rules for the values of parameters, each with the words for a message."""

import functools
import inspect
import math
from collections.abc import Callable, Collection
from dataclasses import field
from numbers import Integral, Real
from typing import Any, NamedTuple, cast

import numpy as np


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


class Rule(NamedTuple):
    holds: Callable[[Any], Any]
    wording: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda x: self.holds(x) or other.holds(x), f"{self.wording}, or {other.wording}"
        )

    def check(self, name: str, value: Any) -> None:
        if not self.holds(value):
            raise ParameterError(f"{name} must be {self.wording}, but is {value!r:.80}.")


def of_type(kind: Any, wording: str) -> Rule:
    return Rule(lambda x: isinstance(x, kind), wording)


def whole(least: int, most: float = math.inf) -> Rule:
    span = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
    return Rule(lambda x: isinstance(x, Integral) and least <= int(x) <= most, f"an integer {span}")


def number(low: float, high: float = math.inf, excluding: Collection[Any] = (math.inf,)) -> Rule:
    start = f"above {low:g}" if low in excluding else f"of at least {low:g}"
    end = f" and {'below' if high in excluding else 'at most'} {high:g}" * (high < math.inf)
    return Rule(
        lambda x: isinstance(x, Real) and low <= float(x) <= high and x not in excluding,
        f"a number {start}{end}",
    )


def positive(high: float = math.inf) -> Rule:
    return number(0, high, excluding=(0, math.inf))


def one_of(*names: str) -> Rule:
    return Rule(
        lambda x: isinstance(x, str) and x in names, f"one of {', '.join(map(repr, names))}"
    )


ANYTHING = Rule(lambda _: True, "anything")
NONE = Rule(lambda x: x is None, "None")
FLAG = of_type(bool | np.bool_, "True or False")
ARRAY = Rule(lambda x: not np.isscalar(x) and hasattr(x, "__len__"), "an array")
SEED = whole(0, 2**32 - 1) | of_type(np.random.RandomState | np.random.Generator, "a generator")


def setting(default: Any, rule: Rule = ANYTHING, positional: bool = False) -> Any:
    """Declare a field of a dataclass, with its rule."""
    return field(default=default, kw_only=not positional, metadata={"rule": rule})


def checked[Function: Callable[..., Any]](**rules: Rule) -> Callable[[Function], Function]:
    """Check a function's arguments on every call."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            for name, value in (
                inspect.signature(function).bind(*args, **keywords).arguments.items()
            ):
                rules.get(name, ANYTHING).check(name, value)
            return function(*args, **keywords)

        return cast(Function, call)

    return decorate
