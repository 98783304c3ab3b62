// A box for each distribution, on a log scale.

function showDistributions({rows}) {
  const FIGURES = ["min", "p25", "p50", "p75", "p90", "p99", "max"];
  // A log scale has no place for zero.
  const least =
    Math.min(...rows.flatMap((row) => FIGURES.map((name) => row[name])).filter(Boolean));
  const place = (seconds) => Math.log10(Math.max(seconds, least));
  const range = [place(least) - 0.1, place(largest(rows.map((row) => row.max))) + 0.1];
  const places = rows.map((_, at) => at);

  function bars(from, to, width, color) {
    const base = rows.map((row) => place(row[from]));
    const x = rows.map((row, at) => place(row[to]) - base[at]);
    return {
      type: "bar",
      orientation: "h",
      y: places,
      base,
      x,
      width,
      marker: {color, line: {color, width: 1}}
    };
  }

  function markers(name, marker) {
    return {mode: "markers", y: places, x: rows.map((row) => place(row[name])), marker};
  }

  function ticks() {
    const room = NARROW.matches ? 4 : 12;
    const decades = range[1] - range[0];
    const multiples = 3 * decades < room ? [1, 2, 5] : [1];
    const found = [];
    for (let power = Math.floor(range[0]); power < range[1]; power += Math.ceil(decades / room)) {
      found.push(...multiples.map((multiple) => multiple * 10 ** power));
    }
    return {
      tickvals: found.map(Math.log10),
      ticktext: found.map((seconds) => formatTime(seconds).replace(/\.0+ /, " "))
    };
  }

  function figure() {
    const colours = rows.map((row) => row.colour);
    const traces = [
      bars("min", "max", 0.02, colours),
      bars("p25", "p75", 0.55, colours),
      markers("p50", {symbol: "line-ns", size: 11, line: {color: themed("ink"), width: 1.5}}),
      markers("p99", {size: 7, color: colours}),
    ];
    const layout = {
      height: 28 * rows.length + 30,
      margin: {l: 8, r: 12, t: 4, b: 26},
      barmode: "overlay",
      hovermode: "y",
      xaxis: axis({range, showgrid: true, tickangle: 0, ...ticks()}),
      yaxis: nameAxis(rows.map((row) => row.name)),
    };
    return {traces, layout};
  }

  new Chart("distributions", figure, (point) => {
    const row = rows[point.pointNumber];
    const lines = FIGURES.map((name) => [name, formatTime(row[name])]);
    return { title: row.name, lines: [["count", formatNumber(row.count)], ...lines] };
  });
}

if (DATA.distributions) showDistributions(DATA.distributions);
