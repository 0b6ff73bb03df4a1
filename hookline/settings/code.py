"""Settings that hold or name code: JMESPath expressions and users' functions."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any

#: The functions that read the request, each with its number of arguments.
REQUEST_FUNCTIONS = {"event_type": 0, "header": 1, "received_at": 0}

#: The longest expression that a customer may write.
MAX_CONDITION = 500
# None of these builds a list or a text, so the cost is at most the length times the payload's.
_BOUNDED_NODES = {
    *("field", "subexpression", "index_expression", "index", "current", "identity", "literal"),
    *("comparator", "and_expression", "or_expression", "not_expression", "function_expression"),
}
_BOUNDED_CALLS = {"contains": 2, "starts_with": 2, "ends_with": 2, "length": 1}


def check_kept_header(name: str) -> str:
    if re.search(r"authorization|cookie|signature|hmac|secret|token|password|api-?key", name):
        raise ValueError(f"{name} may hold a credential, and those are never stored; remove it")
    return name


def _nodes(text: str) -> Iterator[Any]:
    import jmespath  # Here, so that settings with no expression never load it.

    nodes: list[Any] = [jmespath.compile(text).parsed]
    while nodes:
        yield (node := nodes.pop())
        nodes += [child for child in node["children"] if isinstance(child, dict)]


def calls_in(text: str) -> Iterator[tuple[str, list[Any]]]:
    """Each function that an expression calls, with its parsed arguments."""
    calls = (node for node in _nodes(text) if node["type"] == "function_expression")
    return ((call["value"], call["children"]) for call in calls)


def headers_in(*texts: str | None) -> list[str]:
    """The lower-case names of the headers that these expressions read."""
    calls = (call for text in texts if text for call in calls_in(text))
    return [arguments[0]["value"].lower() for name, arguments in calls if name == "header"]


def _check_expression(text: str) -> str:
    try:
        nodes = list(_nodes(text))
    except ValueError:
        example = "status == 'paid' && total > `100`" if set(text) & set("=<>") else "order.id"
        raise ValueError(f'{text!r} is not a JMESPath expression, such as "{example}"') from None
    for node in nodes:
        if node["type"] == "function_expression":
            _check_call(node["value"], node["children"])
        elif node["type"] == "subexpression" and node["children"][0]["type"] == "not_expression":
            raise ValueError("JMESPath reads !a.b as (!a).b, which is always null; write !(a.b)")
    return text


def _check_call(name: str, arguments: list[Any]) -> None:
    from jmespath.functions import Functions

    if name == "header":
        # The name must be known in advance, because only the headers that are read are stored.
        texts = [each["value"] for each in arguments if each["type"] == "literal"]
        if len(arguments) != 1 or not texts or not isinstance(texts[0], str):
            raise ValueError("header takes one name in single quotes, as in header('X-Tenant')")
        check_kept_header(texts[0].lower())
    elif name in REQUEST_FUNCTIONS:
        if arguments:
            raise ValueError(f"{name}() takes no arguments")
    elif not hasattr(Functions, f"_func_{name}"):
        ours = ", ".join(f"{each}()" for each in REQUEST_FUNCTIONS)
        raise ValueError(f"there is no function {name}(); use one of JMESPath's, or {ours}")


def check_comparisons(text: str) -> str:
    """Refuses a comparison with `"paid"` or `true`, which JMESPath reads as a field.

    Such a filter would silently leave out every event.
    """
    for node in _nodes(text):
        if node["type"] == "comparator" and node["value"] in ("eq", "ne"):
            left, right = node["children"]
            # A bare `null` is read as a missing field. That is null too, so it works as intended.
            if right["type"] == "field" and right["value"] != "null" and left["type"] != "literal":
                name = right["value"]
                is_constant = name.lower() in ("true", "false", "null")
                value = f"`{name.lower()}`" if is_constant else f"'{name}'"
                raise ValueError(
                    f"JMESPath reads {name} as a field; write {value} for the value, "
                    f'or @."{name}" for the field'
                )
    return text


def check_bounded(text: str) -> str:
    """Limits the cost of a customer's condition, which runs in the operator's processes."""
    if len(text) > MAX_CONDITION:
        raise ValueError(f"is over {MAX_CONDITION} characters")
    try:
        nodes = list(_nodes(text))
    except (ValueError, RecursionError):
        raise ValueError("is not a JMESPath condition, such as: status == 'paid'") from None
    for node in nodes:
        is_call = node["type"] == "function_expression"
        if node["type"] not in _BOUNDED_NODES or (
            is_call and _BOUNDED_CALLS.get(node["value"]) != len(node["children"])
        ):
            raise ValueError(
                "may only use fields, literals, comparisons, &&, ||, !, contains(a, b), "
                "starts_with(a, b), ends_with(a, b) and length(a)"
            )
    return check_comparisons(text)


def without_calls(*names: str) -> Callable[[str], str]:
    """A check that refuses these functions, for settings where they have no meaning."""

    def check(text: str) -> str:
        if found := [name for name, _ in calls_in(text) if name in names]:
            raise ValueError(f"{found[0]}() cannot be used here; leave it out")
        return text

    return check


def _check_function_name(text: str) -> str:
    module, _, name = text.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise ValueError(f'{text!r} does not name a function; write "package.module:function"')
    return text


Expression = Annotated[str, _check_expression]
FunctionName = Annotated[str, _check_function_name]
