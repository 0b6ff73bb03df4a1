"""Deliveries a second as bars, a panel for each row. Its colours read on white and on black."""

from html import escape

from benchmarks import scenarios
from benchmarks.contenders import NAMES
from benchmarks.harness.results import Results
from benchmarks.report.tables import number

TEXT, OURS, PEER = "#767f8a", "#2f81f7", "#8b949e"
WIDTH, HEIGHT, LABELS, LONGEST, STEP, TOP = 440, 140, 135, 230, 20, 40


def _panel(results: Results, row: str, title: str) -> str:
    rates = {name: rate for name in NAMES if (rate := results.median(row, name)) > 0}
    parts = [f'<text y="14" font-weight="600">{escape(title)}</text>']
    for line, (name, rate) in enumerate(rates.items()):
        y, length = 24 + line * STEP, LONGEST * rate / max(rates.values())
        paint = f'fill="{OURS if name == "hookline" else PEER}"'
        if name == "aiohttp":
            paint = f'fill="none" stroke="{PEER}"'
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 12}" text-anchor="end">{NAMES[name]}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="15" rx="2" {paint}/>',
            f'<text x="{LABELS + length + 6:.1f}" y="{y + 12}">{number(rate)}</text>',
        ]
    return "\n".join(parts)


def chart(results: Results) -> str:
    rows = [row for row in scenarios.rows() if row.name.startswith("deliveries")]
    panels = "\n".join(
        f'<g transform="translate({10 + n % 2 * WIDTH} {TOP + n // 2 * HEIGHT})">\n'
        f"{_panel(results, row.name, row.title)}\n</g>"
        for n, row in enumerate(rows)
    )
    width, height = 2 * WIDTH, TOP + (len(rows) + 1) // 2 * HEIGHT
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{TEXT}">\n'
        '<text x="10" y="22" font-size="16" font-weight="600">'
        f"Deliveries a second. Each panel has its own scale.</text>\n{panels}\n</svg>\n"
    )
