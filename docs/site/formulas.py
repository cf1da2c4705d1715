"""A MkDocs hook that turns GitHub's formulas, $`x`$ and fences marked `math`, into MathML, which needs no script."""

import re
from typing import Any

from markdown import Extension, Markdown
from markdown.inlinepatterns import InlineProcessor
from markdown.preprocessors import Preprocessor
from math_core import LatexError, LatexToMathML
from mkdocs.exceptions import PluginError


def mathml(latex: str, *, displayed: bool) -> str:
    try:
        return LatexToMathML().convert_with_local_state(latex, displaystyle=displayed)
    except LatexError as error:
        raise PluginError(f"the formula {latex} cannot be rendered: {error}") from error


class Inline(InlineProcessor):
    def handleMatch(self, match: re.Match[str], data: str) -> tuple[str, int, int]:
        return self.md.htmlStash.store(mathml(match[1], displayed=False)), *match.span()


class Displayed(Preprocessor):
    def run(self, lines: list[str]) -> list[str]:
        def stored(match: re.Match[str]) -> str:
            return self.md.htmlStash.store(f'<div class="formula">{mathml(match[1], displayed=True)}</div>')

        return re.sub(r"(?ms)^```math\n(.*?)^```$", stored, "\n".join(lines)).split("\n")


class Formulas(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.preprocessors.register(Displayed(md), "displayed_formula", 28)  # before other fences
        md.inlinePatterns.register(Inline(r"\$`([^`]+)`\$", md), "inline_formula", 200)  # before code spans


def on_config(config: Any) -> None:
    config.markdown_extensions.append(Formulas())
