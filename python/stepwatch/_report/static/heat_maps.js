// Operations by layer, and sections by rank.

function heatMap({rows, columns, seconds, range, colours, title}) {
  const [unit, scale] = timeUnit(range[1]);
  const every = 2 ** Math.ceil(Math.log2(Math.max(1, columns.length / (NARROW.matches ? 4 : 24))));
  const labelled = columns.flatMap((_, at) => (at % every ? [] : [at]));
  const trace = {
    type: "heatmap",
    z: seconds.map((row) => row.map((value) => (value === null ? null : value * scale))),
    zmin: range[0] * scale,
    zmax: range[1] * scale,
    colorscale: colours.map((name, at) => [at / (colours.length - 1), themed(name)]),
    xgap: columns.length > (NARROW.matches ? 24 : 64) ? 0 : 2,
    ygap: 2,
    hoverongaps: false,
    colorbar: {thickness: 8, outlinewidth: 0, ticksuffix: ` ${unit}`, nticks: 5, xpad: 4, ypad: 4},
  };
  const layout = {
    height: Math.max(24 * rows.length, 72) + 48,
    margin: {l: 8, r: 8, t: 4, b: 44},
    xaxis: axis({
      title: axisTitle(title),
      tickvals: labelled,
      ticktext: labelled.map((at) => String(columns[at])),
      ticks: "",
      showgrid: false,
    }),
    yaxis: {...nameAxis(rows), ticks: ""},
  };
  return {traces: [trace], layout};
}

function showLayers(maps) {
  let map = maps[0];

  function figure() {
    document.querySelector("#layers .cap").textContent = map.cap;
    const range = [0, largest(map.seconds.flat())];
    return heatMap(
      {...map, columns: map.layers, range, colours: ["wash", "accent"], title: "layer"}
    );
  }

  const chart = new Chart(
    "layers", figure, ({x, y}) => ({
      title: map.rows[y],
      lines: [[`layer ${map.layers[x]}`, formatTime(map.seconds[y][x])]],
    })
  );
  const titles = maps.length > 1 ? maps.map(({title}) => title) : [];
  chart.addChoice("Phase", titles, (at) => (map = maps[at]));
}

function showRanks(map) {
  const seconds = map.cells.map((row, at) => row.map((cell) => cell && cell[1] - map.median_s[at]));
  // Ranks that differ by little of a step stay pale.
  const reach = Math.max(largest(seconds.flat().map(Math.abs)), 0.1 * map.step_s);
  const columns = map.columns.map(([first]) => first);
  const colours = ["cold", "wash", "hot"];
  const figure = () =>
    heatMap({rows: map.rows, columns, seconds, range: [-reach, reach], colours, title: "rank"});

  new Chart("ranks", figure, ({ x, y }) => {
    const [rank, mean] = map.cells[y][x];
    return { title: map.rows[y], lines: [[`rank ${rank}`, formatTime(mean)], ["median rank", formatTime(map.median_s[y])]] };
  });
}

if (DATA.layers.length) showLayers(DATA.layers);
if (DATA.ranks) showRanks(DATA.ranks);
