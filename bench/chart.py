"""The headline ratios as a bar chart."""

import altair as alt

from bench.contenders import CONTENDERS
from bench.workloads import WORKLOADS
from lamella.charts import theme
from lamella.charts.chart import Chart


def draw(results):
    races = {WORKLOADS[name].title: result for name, result in results.get("speed", {}).items()}
    if "accuracy" in results:
        races["MNIST to 99%"] = results["accuracy"]
    rows = [
        {
            "workload": title,
            "ratio": race["ratio"],
            "label": f"{race['ratio']:.1f}× {CONTENDERS[race['fastest']].title.split(',')[0]}",
        }
        for title, race in races.items()
        if race["fastest"]
    ]
    machine, longest = results["machine"], max((row["ratio"] for row in rows), default=1)
    base = alt.Chart(width=380, height=alt.Step(26)).encode(
        x=alt.X("ratio:Q", title=None, scale=alt.Scale(domain=[0, 1.3 * max(longest, 1)], nice=False)),
        y=alt.Y("workload:N", sort=None, title=None, axis=alt.Axis(labelLimit=300, labelFontSize=12)),
    )
    colour = alt.condition("datum.ratio >= 1", alt.value(theme.PALETTE[0]), alt.value(theme.PALETTE[1]))
    layers = alt.layer(
        base.mark_bar(height=16, cornerRadiusEnd=3).encode(color=colour),
        alt.Chart().mark_rule(color=theme.OTHER, strokeDash=[3, 3]).encode(x=alt.datum(1)),
        base.mark_text(align="left", dx=6, fontSize=12).encode(text="label:N"),
    )
    hardware = f"{machine['processor']}, {machine['isa'].upper()}, {machine['threads']} threads"
    return Chart.themed(
        layers.properties(title=alt.Title("Speed over the fastest peer", subtitle=hardware)), rows
    )
