"""Chemistry, MathJax's commands and LaTeX prose."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deeptutor_mcp.text.maths import without_latex_blocks
from deeptutor_mcp.text.rendering import rendered


def symbols_of(latex):
    """The formula's symbols in their order, with ^ before a superscript's base and _ before a subscript's."""
    drawn = rendered(rf"\({latex}\)").replace("<msup>", "^").replace("<msub>", "_")
    assert "<math" in drawn
    return "".join(html.unescape(re.sub("<[^>]*>", "", drawn)).split())


@pytest.mark.parametrize(
    ("latex", "symbols"),
    [
        (r"\ce{\text{S}^{2-}}", "S^2−"),
        (r"\ce{2H2 + O2 -> 2H2O}", "2_H2+_O2→2_H2O"),
        (r"\ce{Na+ + OH-(aq)}", "Na^++OH^−(aq)"),
        (r"\ce{A + \text{dry heat} <=>> B}", "A+dryheat⇌B"),
        (r"\ce{A ->[$k_1$][加热] B}", "A→_k1加热B"),
        (r"\ce{A ->[\ce{[Ag(CN)2]}] B}", "A→[Ag(CN)_2]B"),
        (r"\ce{C\bond{#}N}", "C≡N"),
        (r"\ce{CuSO4.5H2O}", "_CuSO4⋅5_H2O"),
        (r"\ce{AgCl v + H2 ^}", "AgCl↓+_H2↑"),
        (r"\ce{Fe^{III}}", "Fe^III"),
        (r"\pu{1.2e3 kJ mol-1}", "1.2⋅^103kJ^mol−1"),
        (r"\text{a_b & $x$ in \mu m}", "a_b&xinμm"),
        (r"\dv{y}{x} \in \Q", "dydx∈ℚ"),
        (r"a &= b \\ c &= d", "a=bc=d"),
        (r"\begin{alignat*}{2}a&b\end{alignat*}", "ab"),
        (r"\require{cancel}\left< \tiny a \right>", "⟨a⟩"),
    ],
)
def test_a_formula_has_its_symbols(latex, symbols):
    assert symbols_of(latex) == symbols


def test_colour_in_a_formula_stays():
    assert 'data-colour="red"' in rendered(r"$\textcolor{red}{x} + y$")


@pytest.mark.parametrize(
    ("latex", "markdown"),
    [
        (r"Time $O(n) $ for $ n$th, or \$5", r"Time \(O(n) \) for \( n\)th, or $5"),
        ("So:\\begin{verbatim}\n  a = $b; \\\\ $c\n\\end{verbatim}", "So:\n```\n  a = $b; \\\\ $c\n```"),
        (r"Call \verb|f($x)|", "Call `f($x)`"),
        (r"\begin{math}x\end{math}", r"\(x\)"),
        (r"\begin{displaymath}x\end{displaymath}", r"\[\begin{displaymath}x\end{displaymath}\]"),
        (r"$\text{if $x$}$", r"\(\text{if $x$}\)"),
        (r"a\\[2mm]b", "a\nb"),
        (r"{\bf M\"uller} and \underline{this}\ldots", "**Müller** and ⟦underlined: this⟧…"),
        (r"\begin{tabular}{c|c}a & $b$\\\hline 1 & 2\end{tabular}", "| a | \\(b\\) |\n| --- | --- |\n| 1 | 2 |"),
    ],
)
def test_prose_becomes_markdown(latex, markdown):
    assert without_latex_blocks(f"[latex]{latex}[/latex]") == markdown


PIECES = [*"{}$^_ []&#-+.H2\n", "->", "\\", "\\\\", r"\ce{", r"\pu{", r"\text{", r"\verb", r"\begin{tabular}{c}"]


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join), st.sampled_from([r"\ce{%s}", "[latex]a%s[/latex]"]))
def test_broken_latex_is_still_drawn(text, frame):
    assert rendered(f"Is {frame % text}").startswith(("Is", "<p>Is"))
