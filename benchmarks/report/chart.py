"""Deliveries a second as bars, a panel for each row. Its colours read on white and on black."""

from html import escape

from benchmarks.contenders import NAMES
from benchmarks.harness.results import Results
from benchmarks.report.tables import delivery_rows, number

TEXT, OURS, PEER = "#767f8a", "#2f81f7", "#8b949e"
WIDTH, LABELS, LONGEST, STEP, TOP, HEADING = 440, 175, 190, 20, 40, 40


def _panel(title: str, rates: dict[str, float]) -> str:
    parts = [f'<text y="14" font-weight="600">{escape(title)}</text>']
    for line, (name, rate) in enumerate(rates.items()):
        y, length = 24 + line * STEP, LONGEST * rate / max(rates.values())
        paint = f'fill="{OURS if name.startswith("hookline") else PEER}"'
        if name == "aiohttp":
            paint = f'fill="none" stroke="{PEER}"'
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 12}" text-anchor="end">{NAMES[name]}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="15" rx="2" {paint}/>',
            f'<text x="{LABELS + length + 6:.1f}" y="{y + 12}">{number(rate)}</text>',
        ]
    return "\n".join(parts)


def chart(results: Results) -> str:
    measured = [
        (title, {name: rate for name in NAMES if (rate := results.median(row, name)) > 0})
        for row, title in delivery_rows().items()
    ]
    panels, width, height = "", 2 * WIDTH, TOP
    for pair in (measured[n : n + 2] for n in range(0, len(measured), 2)):
        for x, panel in zip((10, 10 + WIDTH), pair, strict=False):
            panels += f'<g transform="translate({x} {height})">\n{_panel(*panel)}\n</g>\n'
        height += HEADING + STEP * max(len(rates) for _, rates in pair)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{TEXT}">\n'
        '<text x="10" y="22" font-size="16" font-weight="600">'
        f"Deliveries a second. Each panel has its own scale.</text>\n{panels}</svg>\n"
    )
