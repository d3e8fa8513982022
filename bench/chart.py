"""Draws each workload's rates as a panel of bars, in SVG."""

from html import escape
from pathlib import Path

LABELS, PANEL, BAR, LINE, TOP = 250, 200, 140, 22, 34


def draw(rates: dict[str, dict[str, float]], path: Path) -> None:
    """Draws the trainers that ran every workload. Each panel has its own scale."""
    first, *others = rates.values()
    names = [name for name in first if all(name in column for column in others)]
    width, height = LABELS + PANEL * len(rates), TOP + LINE * len(names) + 28
    marks = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LABELS}" y="{height - 8}" fill="#555">Thousands of examples a second</text>',
    ]
    for line, name in enumerate(names):
        y = TOP + LINE * line + 13
        marks.append(f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>')
    for panel, (workload, column) in enumerate(rates.items()):
        x = LABELS + PANEL * panel
        marks.append(f'<text x="{x}" y="20" font-weight="bold">{workload}</text>')
        for line, name in enumerate(names):
            y, length = TOP + LINE * line, BAR * column[name] / max(map(column.__getitem__, names))
            colour = "#1b6ca8" if name.startswith("Sheaf") else "#aab2ba"
            marks += [
                f'<rect x="{x}" y="{y}" width="{length:.0f}" height="17" fill="{colour}"/>',
                f'<text x="{x + length + 5:.0f}" y="{y + 13}">{column[name]:.0f}</text>',
            ]
    path.write_text("\n".join([*marks, "</svg>\n"]))
