"""The headline ratios as a bar chart."""

from bench.contenders import CONTENDERS
from bench.workloads import WORKLOADS
from lamella.charts import theme
from lamella.charts.chart import Chart, field


def draw(results):
    races = {WORKLOADS[name].title: result for name, result in results.get("speed", {}).items()}
    if "accuracy" in results:
        races["MNIST to 99%"] = results["accuracy"]
    rows = [
        {
            "workload": title,
            "ratio": race["ratio"],
            "end": max(race["ratio"], 1),
            "label": f"{race['ratio']:.1f}× {CONTENDERS[race['fastest']].title.split(',')[0]}",
        }
        for title, race in races.items()
        if race["fastest"]
    ]
    machine, longest = results["machine"], max([1, *(row["ratio"] for row in rows)])
    place = {
        "x": field("ratio", title=None, scale={"domain": [0, 1.35 * longest], "nice": False}),
        "y": field(
            "workload", "nominal", title=None, sort=None, axis={"labelLimit": 300, "labelFontSize": 12}
        ),
    }
    colour = {"condition": {"test": "datum.ratio < 1", "value": theme.PALETTE[1]}, "value": theme.PALETTE[0]}
    bars = {
        "mark": {"type": "bar", "height": 16, "cornerRadiusEnd": 3},
        "encoding": place | {"color": colour},
    }
    level = {
        "mark": theme.GUIDE | {"type": "rule"},
        "encoding": {"x": {"datum": 1}},
        "data": {"values": [{}]},
    }
    labels = {
        "mark": {"type": "text", "align": "left", "dx": 6, "fontSize": 12, "color": theme.INK},
        "encoding": place | {"x": field("end"), "text": field("label", "nominal")},
    }
    hardware = f"{machine['processor']}, {machine['isa'].upper()}, threads: {machine['threads']}"
    size = {"width": 400, "height": 26 * len(rows)}
    return Chart.of(
        "Lamella's speed over the fastest peer", hardware, rows, **size, layer=[level, bars, labels]
    )
