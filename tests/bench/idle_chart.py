"""The chart of jobs.py. It has no background, and colours that show on white and on black."""

from typing import NamedTuple

WIDTH, LEFT, LONGEST, TOP, ROW, THICKNESS = 640, 110, 440, 32, 85, 16
INK = "#777f89"
SERIES = {"slurm-stage": "#2f81f7", "with --via": "#2da44e", "Best script": "#d4761c"}


class Bar(NamedTuple):
    median: float
    least: float
    most: float


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{more}>{words}</text>'


def svg(jobs: dict[str, list[Bar]]) -> str:
    """One bar for each of SERIES, by the job's title."""
    unit = LONGEST / max(bar.most for bars in jobs.values() for bar in bars)
    heading = "Node-seconds beyond the job with local data. Less is better; lines span all runs."
    parts = [f"<title>{heading}</title>", text(8, 18, heading)]
    for row, (title, bars) in enumerate(jobs.items()):
        top = TOP + row * ROW
        parts.append(text(8, top + 13, title, ' font-weight="bold"'))
        for index, ((name, colour), bar) in enumerate(zip(SERIES.items(), bars)):
            y = top + 20 + index * (THICKNESS + 3)
            least, most = (LEFT + max(end, 0) * unit for end in (bar.least, bar.most))
            parts += [
                text(LEFT - 8, y + 13, name, ' text-anchor="end"'),
                f'<rect x="{LEFT}" y="{y}" width="{bar.median * unit:.1f}" height="{THICKNESS}" '
                f'fill="{colour}"/>',
                f'<path d="M{least:.1f} {y + THICKNESS // 2}H{most:.1f}" stroke="{INK}" '
                'stroke-width="2"/>',
                text(most + 6, y + 13, f"{bar.median:.1f}")]
    height = TOP + len(jobs) * ROW
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        *parts, "</svg>\n"])
