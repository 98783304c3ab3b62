// The call trees: a chart to zoom in, and a table whose rows fold.

function showCallTrees(trees) {
  const MOST_LEVELS = 8;
  const views = trees.flatMap((rows) => {
    const [root] = rows;
    const clocks = [
      ["weight", root.host_weight ? "device's timeline" : "host time"],
      ["host_weight", "host time"],
      ["device_weight", "device time"],
    ].filter(([weight]) => weight === "weight" || root[weight]);
    return clocks.map(([weight, clock]) => (
      {rows, weight, title: clocks.length > 1 ? `${root.name}, ${clock}` : root.name}
    ));
  });
  let view = views[0];
  const formatShare = (share) => `${(100 * share).toFixed(1)}%`;

  function figure() {
    const {rows, weight} = view;
    // Overlapping children can outlast their parent, and Plotly would then draw nothing.
    const own = rows.map((row) => row[weight]);
    for (const row of rows.slice(1)) own[row.parent] -= row[weight];
    const levels = Math.min(largest(rows.map((row) => row.depth)) + 1, MOST_LEVELS);
    // A share's time is that of the steady steps, which no column of the table has.
    const size = (row) => (
      weight === "weight" && row.share !== null ? formatShare(row.share) : formatTime(row[weight])
    );
    const trace = {
      type: "icicle",
      ids: rows.map((_, at) => `row ${at}`),
      parents: rows.map((row) => (row.parent === null ? "" : `row ${row.parent}`)),
      labels: rows.map((row) => `${literal(shortened(row.name, 32))}<br>${size(row)}`),
      values: own.map((seconds) => Math.max(seconds, 0)),
      branchvalues: "remainder",
      maxdepth: MOST_LEVELS,
      sort: false,
      tiling: {orientation: "v", pad: 0},
      pathbar: {visible: false},
      leaf: {opacity: 1},
      textinfo: "label",
      textposition: "middle center",
      textfont: {color: LABEL_INK, size: 11.5},
      marker: {
        colors: rows.map((row) => tinted(row.colour, row.depth || 3)),
        line: {color: themed("card"), width: 1.5},
      },
    };
    const margin = {l: 0, r: 0, t: 0, b: 0};
    return {
      traces: [trace],
      layout: {height: 42 * levels, margin, uniformtext: {minsize: 10, mode: "hide"}}
    };
  }

  function describe(point) {
    const row = view.rows[point.pointNumber];
    const lines = [
      ["share", row.share === null ? DASH : formatShare(row.share)],
      [row.device_s !== null && row.host_s === null ? "host" : "total", formatTime(row.total_s)],
      ["host", formatTime(row.host_s)],
      ["device", formatTime(row.device_s)],
      ["self", formatTime(row.self_s)],
      ["calls", formatNumber(row.calls)],
      ["p50", formatTime(row.p50_s)],
      ["p99", formatTime(row.p99_s)],
    ];
    return {title: row.name, lines: lines.filter(([, value]) => value !== DASH)};
  }

  const chart = new Chart("calls", figure, describe);
  const titles = views.length > 1 ? views.map(({title}) => title) : [];
  chart.addChoice("Tree", titles, (at) => (view = views[at]));
}

function makeFoldable(body) {
  const ROWS_IN_VIEW = 24;
  const rows = [...body.rows].map(
    (row) => ({row, depth: Number(row.dataset.depth), button: row.querySelector("button")})
  );

  function refresh() {
    let foldedAt = Infinity;
    for (const {row, depth, button} of rows) {
      row.hidden = depth > foldedAt;
      if (!row.hidden)
        foldedAt = button?.getAttribute("aria-expanded") === "false" ? depth : Infinity;
    }
  }

  let open = largest(rows.map(({depth}) => depth));
  while (open > 1 && rows.filter(({depth}) => depth <= open).length > ROWS_IN_VIEW) open -= 1;
  for (const {depth, button} of rows.filter(({button}) => button)) {
    button.setAttribute("aria-expanded", depth < open);
    button.onclick = () => {
      button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") === "false");
      refresh();
    };
  }
  refresh();
}

if (DATA.trees.length) showCallTrees(DATA.trees);
document.querySelectorAll("#calls tbody").forEach(makeFoldable);
