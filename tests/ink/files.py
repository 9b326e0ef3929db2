"""Made-up writing, and the same writing as each format would hold it."""

import json

import numpy as np

from biokey.ink.model import Ink
from biokey.ink.native import dumps

EPOCH = 1_700_000_000_000
STEP = 5  # Milliseconds: the fixed rate of .hwr files.


def scribble(seed=0, strokes=3):
    """Strokes of whole-numbered x, y, t and pressure."""
    rng, result, t = np.random.default_rng(seed), [], 0
    for number in range(strokes):
        phase = np.arange(rng.integers(30, 70)) / rng.uniform(5, 9)
        x = 1000 + 900 * number + 90 * phase + 200 * np.cos(phase + rng.uniform(0, 6))
        y = 2000 + 400 * np.sin(phase * rng.uniform(0.7, 1.3))
        times = t + STEP * np.arange(len(phase))
        result.append(np.c_[x, y, times, rng.integers(100, 900, len(x))].astype(int))
        t = times[-1] + STEP * rng.integers(15, 60)
    return result


def ink_of(strokes):
    return Ink.from_strokes([stroke[:, :3] for stroke in strokes])


def assert_same_writing(ink, other, milliseconds=0.002):
    assert ink.starts.tolist() == other.starts.tolist()
    np.testing.assert_allclose(ink.points[:, :2], other.points[:, :2], atol=1e-6)
    np.testing.assert_allclose(ink.channel("t"), other.channel("t"), atol=milliseconds)


def with_hover(strokes):
    """Rows of x, y, t and pressure, with points in the air, at pressure 0, between strokes."""
    rows = strokes[0].tolist()
    for stroke in strokes[1:]:
        x, y, t, _ = rows[-1]
        rows += [[x + t % 7, y - 9, t, 0] for t in range(t + STEP, stroke[0, 2], STEP)]
        rows += stroke.tolist()
    return rows


def numbered(strokes):
    return [(n, *row) for n, stroke in enumerate(strokes) for row in stroke.tolist()]


def table(header, rows, separator=","):
    return "\n".join([header, *(separator.join(map(str, row)) for row in rows)]) + "\n"


def plain_csv(strokes):
    return table("stroke,t,x,y,pressure", [(n, t, x, y, p) for n, x, y, t, p in numbered(strokes)])


def german_csv(strokes):
    rows = [
        (f"{y},0", f"{t / 1000:.3f}".replace(".", ","), x, n) for n, x, y, t, _ in numbered(strokes)
    ]
    text = "Unterschrift;;;\n;;;\n" + table("Y;Time (s);X;Stroke ID", rows, ";") + ";;;\n"
    return "\ufeff" + text.replace("\n", "\r\n")


def flagged_tsv(strokes):
    rows = [(x, y, t + EPOCH, p > 0, "a note") for x, y, t, p in with_hover(strokes)]
    return table("clientX\tclientY\ttimeStamp\tpenDown\tremark", rows, "\t")


def pressure_csv(strokes):
    return table("X,Y,Time_ms,Force", with_hover(strokes))


def unmarked_csv(strokes):
    return table("x,y,t", [row[1:4] for row in numbered(strokes)])


def svc2004(strokes):
    rows = [(x, -y, t + 63208615, int(i > 0)) for s in strokes for i, (x, y, t, _) in enumerate(s)]
    return table(str(len(rows)), rows, " ")


def svc2004_full(strokes):
    rows = [
        (x, -y, t, int(i > 0), 900, 550, p) for s in strokes for i, (x, y, t, p) in enumerate(s)
    ]
    return table(str(len(rows)), rows, " ")


def wacom(strokes):
    rows = [(x, -y, t / 1000, int(p > 0), 900, 550, p / 1024) for x, y, t, p in with_hover(strokes)]
    return table(str(len(rows)), rows, " ")


def wacom_without_pressure(strokes):
    rows = [(x, -y, t, int(p > 0), 0, 0, 0) for x, y, t, p in with_hover(strokes)]
    return table(str(len(rows)), rows, " ")


def hwr(strokes):
    rows = [(f"\t{x}", -y, p, 900, 550) for x, y, _, p in with_hover(strokes)]
    return table(f"ABCDE-012 {len(rows)}", rows, "  ")


def unipen(strokes):
    head = ".VERSION 1.0\n.COMMENT two\n lines\n.COORD T X Y\n"
    head += ".X_POINTS_PER_MM 10\n.Y_POINTS_PER_INCH 508\n"
    parts = (table(".PEN_DOWN", [(t, x, -2 * y) for x, y, t, _ in s], " ") for s in strokes)
    return head + ".PEN_UP\n".join(parts)


def unipen_by_rate(strokes):
    text, end = ".COORD X Y\n.POINTS_PER_SECOND 200\n", 0
    for stroke in strokes:
        text += f".DT {stroke[0, 2] - end}\n"
        text += table(".PEN_DOWN", [(x, -y) for x, y, *_ in stroke], " ") + ".PEN_UP\n1 1 2 2\n"
        end = stroke[-1, 2] + 3 * STEP
    return text


def _pad_points(stroke, **more):
    return [{"x": x, "y": y, "time": t + EPOCH, **more} for x, y, t, _ in stroke.tolist()]


def signature_pad_2(strokes):
    return json.dumps([_pad_points(stroke, color="black") for stroke in strokes])


def signature_pad_3(strokes):
    return json.dumps([{"color": "black", "points": _pad_points(stroke)} for stroke in strokes])


def signature_pad_5(strokes):
    options = {"penColor": "black", "dotSize": 0, "compositeOperation": "source-over"}
    return json.dumps(
        [{**options, "points": _pad_points(s, pressure=0)} for s in strokes], indent=1
    )


def inkml(body, channels='<channel name="X"/><channel name="Y"/><channel name="T" units="ms"/>'):
    head = '<?xml version="1.0"?><ink xmlns="http://www.w3.org/2003/InkML">'
    return f"{head}<traceFormat>{channels}</traceFormat>{body}</ink>"


def trace(rows, attributes=""):
    return f"<trace {attributes}>{', '.join(' '.join(map(str, row)) for row in rows)}</trace>"


def inkml_plain(strokes):
    return inkml("".join(trace(stroke[:, :3]) for stroke in strokes))


def inkml_reordered(strokes):
    channels = (
        '<channel name="T" units="s"/><channel name="Y" units="mm" orientation="-ve"/>'
        '<channel name="X" units="cm"/>'
    )
    traces = [trace([(t / 1000, -10 * y, x) for x, y, t, _ in stroke]) for stroke in strokes]
    nested = "".join(f"<traceGroup>{text}" for text in reversed(traces))
    return inkml(nested + "</traceGroup>" * len(traces), channels)


def _differences(rows):
    first = "".join(f"'{value}" for value in rows[1] - rows[0])
    second = np.diff(rows, 2, axis=0).tolist()
    second[0] = [f'"{value}' for value in second[0]]
    rest = ",".join(" ".join(map(str, row)).replace(" -", "-") for row in second)
    return f"{' '.join(map(str, rows[0]))},{first},{rest}"


def _office(strokes, width, channel, rate):
    traces = ""
    for stroke in strokes:
        rows = stroke * (1, 2, 1, 1) - (0, 0, stroke[0, 2], 0)
        traces += f'<i:trace timeOffset="{stroke[0, 2]}">{_differences(rows[:, :width])}</i:trace>'
    return f"""<i:ink xmlns:i="http://www.w3.org/2003/InkML"><i:definitions>
    <i:context xml:id="base"><i:inkSource><i:traceFormat>
    <i:channel name="X" type="integer" units="cm"/><i:channel name="Y" type="integer" units="cm"/>
    {channel}</i:traceFormat>{rate}<i:channelProperties>
    <i:channelProperty channel="X" name="resolution" value="1000" units="1/cm"/>
    <i:channelProperty channel="Y" name="resolution" value="2000" units="1/cm"/>
    </i:channelProperties></i:inkSource><i:timestamp timeString="2024-01-02T03:04:05.678"/>
    </i:context><i:context xml:id="pen" contextRef="#base"/></i:definitions>
    <i:traceGroup contextRef="#pen"><i:traceGroup>{traces}</i:traceGroup></i:traceGroup></i:ink>"""


def inkml_differences(strokes):
    return _office(strokes, 3, '<i:channel name="T" type="integer" units="ms"/>', "")


def inkml_by_rate(strokes):
    return _office(strokes, 2, "", '<i:sampleRate uniform="true" value="200"/>')


def native(strokes):
    return dumps(Ink.from_strokes(strokes, ["pressure"]))


FORMATS = [
    *(plain_csv, german_csv, flagged_tsv, pressure_csv, unmarked_csv),
    *(svc2004, svc2004_full, wacom, wacom_without_pressure, hwr, unipen, unipen_by_rate),
    *(signature_pad_2, signature_pad_3, signature_pad_5, native),
    *(inkml_plain, inkml_reordered, inkml_differences, inkml_by_rate),
]
