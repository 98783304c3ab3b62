// Saved steps, one under another on the same scale, with a row for each thread and depth.

function showTraces({views}) {
  const ROW_HEIGHT = 22;
  const HEADING = 1.4;
  let view = views[0];
  let bars = [];

  function figure() {
    const longest = largest(view.steps.map((step) => step.duration_s));
    const [unit, scale] = timeUnit(longest);
    const several = new Set(view.steps.flatMap((step) => step.rows)).size > 1;
    const leftOut = view.steps.reduce((sum, step) => sum + step.left_out, 0);
    const cap =
      leftOut ? `The ${formatNumber(leftOut)} shortest sections of these steps are left out.` : "";
    document.querySelector("#traces .cap").textContent = cap;
    const annotations = [];
    const shapes = [];
    const labels = new Map();
    let top = 0;
    bars = view.steps.flatMap((step) => {
      const first = top + HEADING;
      top = first + Math.max(step.rows.length, 1);
      const words = `<b>${step.title}</b>  ${formatTime(step.duration_s)}`;
      annotations.push(caption(words, { y: first, font: { color: themed("ink") } }));
      const x1 = step.duration_s * scale;
      shapes.push({ type: "rect", layer: "below", x0: 0, x1, y0: first, y1: top, fillcolor: themed("wash"), line: { width: 0 } });
      step.rows.forEach((row, at) => {
        if (several && row !== step.rows[at - 1]) labels.set(first + at + 0.5, `${literal(shortened(row, 14))} `);
      });
      return step.events.map((event) => {
        const from = Math.max(event.at_s, 0);
        const to = Math.min(event.at_s + event.for_s, step.duration_s);
        return { event, step, y: first + event.row + 0.5, from, to };
      });
    });
    const trace = {
      type: "bar",
      orientation: "h",
      y: bars.map((bar) => bar.y),
      base: bars.map((bar) => bar.from * scale),
      x: bars.map((bar) => (bar.to - bar.from) * scale),
      width: 0.94,
      text: bars.map(({event}) => literal(event.name) + (event.open ? " (open)" : "")),
      textposition: "inside",
      insidetextanchor: "middle",
      textangle: 0,
      textfont: {color: LABEL_INK, size: 11},
      marker: {
        color: bars.map(({event}) => tinted(event.colour, event.depth)),
        line: {color: themed("card"), width: 0.5},
      },
    };
    const layout = {
      height: ROW_HEIGHT * top + 32,
      margin: {l: 2, r: 8, t: 0, b: 28},
      barmode: "overlay",
      hovermode: "closest",
      uniformtext: {minsize: 10, mode: "hide"},
      xaxis: axis({
        range: [0, longest * scale],
        ticksuffix: ` ${unit}`,
        showgrid: false,
        fixedrange: false,
        automargin: true
      }),
      yaxis: axis({
        range: [top + 0.2, 0],
        showgrid: false,
        automargin: true,
        tickmode: "array",
        tickvals: [...labels.keys()],
        ticktext: [...labels.values()],
        showticklabels: several
      }),
      annotations,
      shapes,
    };
    return {traces: [trace], layout};
  }

  function describe(point) {
    const {event, step} = bars[point.pointNumber];
    const lines = [
      [event.open ? "still open after" : "took", formatTime(event.for_s)],
      ["began at", formatTime(event.at_s)],
      ["on", step.rows[event.row]],
    ];
    if (event.layer !== null) lines.push(["layer", String(event.layer)]);
    return {title: event.name, lines};
  }

  const chart = new Chart("traces", figure, describe);
  chart.addChoice("Trace", views.map(({title}) => title), (at) => (view = views[at]));
  chart.addZoomReset();
}

if (DATA.traces) showTraces(DATA.traces);
