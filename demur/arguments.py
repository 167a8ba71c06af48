"""Naming the argument of a public function that has the wrong type."""

import inspect
import re
import reprlib
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, Unpack, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from demur_model.errors import DemurError, SettingsError

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


class ArgumentError(SettingsError, TypeError):
    """An argument has the wrong type."""


def names_wrong_types(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """The annotations are consulted only after a failure, so whatever works in place of a type still does."""

    @wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        try:
            return function(*arguments, **keywords)
        except (TypeError, AttributeError, ValueError, DemurError) as error:
            is_explained = isinstance(error, DemurError) and not isinstance(error.__cause__, TypeError)
            if not is_explained and (fault := _fault(checked, arguments, keywords)):
                raise ArgumentError(f"demur.{function.__name__}: {fault}.") from error
            raise

    checked.__signature__ = _spelled_out(inspect.signature(function))  # type: ignore[attr-defined]
    return checked


def _spelled_out(signature: inspect.Signature) -> inspect.Signature:
    """With each keyword of `**asked: Unpack[...]` by its name, for `help` and for the check."""
    *own, last = signature.parameters.values()
    if get_origin(last.annotation) is not Unpack:
        return signature
    (keywords,) = get_args(last.annotation)
    own += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in keywords.__annotations__.items()
    ]
    return signature.replace(parameters=own)


def _fault(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str | None:
    signature = inspect.signature(function)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        return str(error)
    for name, value in given.items():
        annotation = signature.parameters[name].annotation
        if isinstance(annotation, str):  # data, which the readers check
            continue
        try:
            TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True)).validate_python(
                value, strict=True
            )
        except ValidationError:
            wanted = re.sub(r"\w+\.", "", inspect.formatannotation(annotation))
            return f"{name} must be {wanted}, not {reprlib.repr(value)}"
    return None
