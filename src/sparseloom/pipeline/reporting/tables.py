"""The rankings as CSV, and as LaTeX."""

from collections.abc import Iterator

from sparseloom.pipeline.reporting.evidence import Spread
from sparseloom.pipeline.reporting.measures import INPUT
from sparseloom.pipeline.reporting.ranking import Ranking
from sparseloom.pipeline.reporting.scores import as_csv

_COMMANDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_TEX = (
    dict.fromkeys((*range(32), 127), " ")
    | {ord(sign): f"\\{sign}" for sign in "#$%&_{}"}
    | {ord(sign): f"\\text{name}{{}}" for sign, name in _COMMANDS.items()}
    | {ord(sign): f"{sign}{{}}" for sign in "-`'"}  # or they would join into dashes and quotes
    | {ord('"'): r"\texttt{\char34}"}
)


def summary_csv(rankings: list[Ranking]) -> bytes:
    """One row a result."""
    rows = []
    for ranking in rankings:
        for rank, (row, gap) in enumerate(zip(ranking.rows, ranking.gaps), 1):
            cells: dict[str, object] = dict(zip(("task", "test", "condition"), ranking.test))
            cells |= {"rank": rank, "winner": ranking.has_winner and rank == 1, "method": row.method, **row.settings}
            cells |= {"seeds": len(row.trials), "images": len(row.inputs)}
            cells |= dict(zip(("behind", "behind_low", "behind_high"), gap or (None,) * 3))
            cells[INPUT] = row.cells[INPUT].mean if INPUT in row.cells else None
            for name in ranking.columns:
                cells |= dict(zip((f"{name}_mean", f"{name}_sd"), row.cells.get(name, ())))
            rows.append(cells)
    return as_csv(rows)


def tex_text(text: str) -> str:
    return text.translate(_TEX)


def _tex_number(cell: Spread | None, style: str) -> str:
    if cell is None:
        return "--"
    return (
        f"${cell.mean:{style}}$" if cell.deviation is None else f"${cell.mean:{style}} \\pm {cell.deviation:{style}}$"
    )


def _tex_table(ranking: Ranking) -> Iterator[str]:
    names, measures = ["Method", *ranking.rows[0].settings], ranking.columns
    given = f" The input has {ranking.input_psnr} dB." if ranking.input_psnr else ""
    means = f"Means over {len(ranking.rows[0].inputs)} image(s), $\\pm$ the standard deviation between seeds."
    yield r"\begin{table}"
    yield r"\centering\footnotesize"
    yield f"\\caption{{{tex_text(ranking.title)}. {means}{given} {tex_text(ranking.verdict)}}}"
    yield f"\\begin{{tabular}}{{r{'l' * len(names)}{'r' * len(measures)}}}"
    yield r"\hline"
    yield " & ".join(map(tex_text, ["Rank", *names, *(each.label for each in measures.values())])) + r" \\ \hline"
    for rank, row in enumerate(ranking.rows, 1):
        cells = [str(rank), *map(tex_text, [row.method, *row.settings.values()])]
        cells += [_tex_number(row.cells.get(name), measure.style) for name, measure in measures.items()]
        bold = ranking.has_winner and rank == 1
        yield " & ".join(f"\\textbf{{\\boldmath {cell}}}" if bold else cell for cell in cells) + r" \\"
    yield from (r"\hline", r"\end{tabular}", r"\end{table}", "")


def summary_tex(rankings: list[Ranking]) -> bytes:
    lines = ["% One table a test, for \\input. No package is needed.", ""]
    return "\n".join(lines + [line for each in rankings for line in _tex_table(each)]).encode(errors="replace")
