"""A table of formatted cells, rendered as terminal text, Markdown or LaTeX."""

import re
import unicodedata
from dataclasses import dataclass, field

import pandas as pd

LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"×": r"$\times$", "±": r"$\pm$", "−": "$-$", "–": "--", "†": r"\dag{}", "*": "$^*$"}
    | {
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    }
)
LATEX_HEADER = "% Requires \\usepackage{booktabs}."
MAX_UNWRAPPED_NAME_LENGTH = 24  # characters; LaTeX wraps a first column with longer names


@dataclass(frozen=True)
class Cell:
    """A value, and a suffix that does not affect its alignment."""

    text: str
    suffix: str = ""
    is_bold: bool = False

    def __str__(self) -> str:
        return f"{self.text} {self.suffix}".strip()


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[Cell]
    group: str = ""  # a heading above adjacent columns
    is_numeric: bool = True
    is_in_latex: bool = True  # the LaTeX table omits some columns to fit the page

    @property
    def full_heading(self) -> str:
        return f"{self.group}: {self.heading}" if self.group else self.heading

    def get_padding(self, cell: Cell) -> str:
        """Return the zeros that align the decimal point of `cell` with those of the other cells."""
        widths = [len(each.text.partition(".")[0]) for each in (cell, *self.cells)]
        return "0" * (max(widths) - widths[0]) if self.is_numeric and cell.text else ""


@dataclass(frozen=True)
class Table:
    title: str
    label: str  # for LaTeX's \ref
    columns: list[Column]
    notes: list[str]
    screen_notes: list[str] = field(default_factory=list)  # on the columns that LaTeX omits

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    @property
    def all_notes(self) -> str:
        return " ".join(self.notes + self.screen_notes)

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The group headings with their column counts, or nothing if no column has a group."""
        groups = [column.group for column in self.columns]
        return [(g, groups.count(g)) for g in dict.fromkeys(groups)] if any(groups) else []


def format_csv(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV, with text that a spreadsheet would evaluate as a formula escaped."""

    def escape_formula(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value

    escaped = frame.rename(columns=escape_formula).map(escape_formula)
    return str(escaped.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def format_text(table: Table) -> str:
    """Return `table` as aligned columns for a terminal."""
    grid = [[c.full_heading for c in table.columns], *(list(map(str, row)) for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in grid]
    return "\n".join([table.title, *lines, *table.notes, *table.screen_notes])


def format_markdown(table: Table) -> str:
    """Return `table` as a GitHub-flavored Markdown table, between its title and its notes."""

    def escape(text: str) -> str:
        return re.sub(r"([\\`*_<>|$&\[\]])", r"\\\1", text)

    def format_cell(cell: Cell) -> str:
        text = f"**{escape(cell.text)}**" if cell.is_bold else escape(cell.text)
        return f"{text} {escape(cell.suffix)}".strip()

    grid = [
        [escape(column.full_heading) for column in table.columns],
        ["---"] * len(table.columns),
        *(list(map(format_cell, row)) for row in table.rows),
    ]
    lines = [f"| {' | '.join(row)} |" for row in grid]
    return "\n".join([f"**{escape(table.title)}**", "", *lines, "", escape(table.all_notes), ""])


def _escape_latex(text: str) -> str:
    return text.translate(LATEX_ESCAPES)


def _format_latex_cell(cell: Cell, column: Column) -> str:
    text = rf"\textbf{{{_escape_latex(cell.text)}}}" if cell.is_bold else _escape_latex(cell.text)
    if padding := column.get_padding(cell):
        text = rf"\phantom{{{padding}}}{text}"
    return f"{text} {_escape_latex(cell.suffix)}".replace(" $^*$", "$^*$").strip()


def format_latex(table: Table) -> str:
    """Return `table` as a LaTeX float that needs only the booktabs package."""
    columns = [column for column in table.columns if column.is_in_latex]
    has_long_names = any(len(str(cell)) > MAX_UNWRAPPED_NAME_LENGTH for cell in columns[0].cells)
    lines, start = [], 1
    if table.groups:
        headings, rules = [], []
        for group, count in table.groups:
            headings.append(rf"\multicolumn{{{count}}}{{c}}{{{_escape_latex(group)}}}")
            if group:
                rules.append(rf"\cmidrule(lr){{{start}-{start + count - 1}}}")
            start += count
        lines += [" & ".join(headings) + r" \\", " ".join(rules)]
    lines += [" & ".join(_escape_latex(c.heading) for c in columns) + r" \\", r"\midrule"]
    for row in zip(*(column.cells for column in columns), strict=True):
        cells = list(map(_format_latex_cell, row, columns))
        if has_long_names:
            cells[0] = rf"\raggedright\hangindent=1em {cells[0]}"
        lines.append(" & ".join(cells) + r" \\")
    alignment = (r"p{0.38\linewidth}" if has_long_names else "l") + "l" * (len(columns) - 1)
    caption = _escape_latex(" ".join([f"{table.title}.", *table.notes]))
    return "\n".join(
        [
            *(r"\begin{table}", r"\centering\small", r"\setlength{\tabcolsep}{4pt}"),
            *(rf"\caption{{{caption}}}", rf"\label{{tab:{table.label}}}", r"\smallskip"),
            *(rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}", r"\toprule", *lines),
            *(r"\bottomrule", r"\end{tabular}", r"\end{table}", ""),
        ]
    )
