"""A MkDocs hook that turns GitHub's formulas, $`x`$ and fences marked `math`, into MathML, which needs no script."""

import re
from typing import Any

from latex2mathml.converter import convert
from markdown import Extension, Markdown
from markdown.inlinepatterns import InlineProcessor
from markdown.preprocessors import Preprocessor
from mkdocs.exceptions import PluginError


def mathml(latex: str, display: str) -> str:
    markup = convert(latex, display=display)
    if unknown := re.search(r"\\[a-zA-Z]+", markup):  # The converter would print it as it is.
        raise PluginError(f"{unknown[0]} cannot be rendered, in the formula {latex}")
    return markup


class Inline(InlineProcessor):
    def handleMatch(self, match: re.Match[str], data: str) -> tuple[str, int, int]:
        return self.md.htmlStash.store(mathml(match[1], "inline")), *match.span()


class Displayed(Preprocessor):
    def run(self, lines: list[str]) -> list[str]:
        def stored(match: re.Match[str]) -> str:
            return self.md.htmlStash.store(f'<div class="formula">{mathml(match[1], "block")}</div>')

        return re.sub(r"(?ms)^```math\n(.*?)^```$", stored, "\n".join(lines)).split("\n")


class Formulas(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.preprocessors.register(Displayed(md), "displayed_formula", 28)  # before other fences
        md.inlinePatterns.register(Inline(r"\$`([^`]+)`\$", md), "inline_formula", 200)  # before code spans


def on_config(config: Any) -> None:
    config.markdown_extensions.append(Formulas())
