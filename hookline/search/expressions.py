"""The JMESPath expressions of indexes, senders and routes, whose failure is an InvalidChange."""

from typing import Any

from hookline.search.change import InvalidChange
from hookline.settings import expressions
from hookline.settings.expressions import Request as Request


class Expression(expressions.Expression):
    failure = InvalidChange

    def within(self, document: "Expression") -> str | None:
        """Rewrites this expression relative to `document`. Returns None if it points elsewhere."""
        if document.text == "@":
            return self.text
        outer, inner = _steps(document._compiled.parsed), _steps(self._compiled.parsed)
        if outer[-1]["type"] == "multi_select_dict":  # as in `{id: issue.id}` or `issue.{id: id}`
            for pair in outer[-1]["children"]:
                if outer[:-1] + _steps(pair["children"][0]) == inner:
                    key = str(pair["value"])
                    return key if key.isidentifier() and key.isascii() else f'"{key}"'
        if inner[: len(outer)] == outer and self.text.startswith(f"{document.text}."):
            return self.text.removeprefix(f"{document.text}.")
        return None


def _steps(node: Any) -> list[Any]:
    """The parts of `a.b.c`, or else the one node."""
    return list(node["children"]) if node["type"] == "subexpression" else [node]
