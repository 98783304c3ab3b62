// What the charts share: their data, the theme, the controls and the tooltip.

const DATA = JSON.parse(document.getElementById("data").textContent);
const DARK = matchMedia("(prefers-color-scheme: dark)");
const NARROW = matchMedia("(max-width: 640px)");
const LABEL_INK = "#161b24";
// The mode bar has buttons that send a chart to a server.
const CONFIG = {
  displayModeBar: false,
  showTips: false,
  responsive: true,
  doubleClick: false
};

function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

// A nested section has its top-level section's colour, paler with depth.
function tinted(colour, depth) {
  const white = Math.min(0.6, 0.16 * Math.max(depth - 1, 0));
  const channels = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return `rgb(${channels.map((value) => Math.round(value + (255 - value) * white))})`;
}

function axis(options) {
  return {gridcolor: themed("rule"), zeroline: false, fixedrange: true, ...options};
}

function axisTitle(text) {
  return {text, standoff: 6, font: {size: 11.5}};
}

// Names down the side, one a row.
function nameAxis(names) {
  return axis({
    tickvals: names.map((_, at) => at),
    ticktext: names.map((name) => `${literal(shortened(name, NARROW.matches ? 15 : 40))}  `),
    tickfont: {color: themed("ink")},
    range: [names.length - 0.5, -0.5],
    showgrid: false,
    automargin: true,
  });
}

function caption(text, options) {
  return {
    text,
    xref: "paper",
    x: 0,
    xanchor: "left",
    yanchor: "bottom",
    showarrow: false,
    ...options
  };
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const tooltip = {
  box: document.getElementById("tooltip"),

  // A line is [name, value, colour].
  show({title, lines}, pointer) {
    const rows = lines.map(([name, value, colour]) => {
      const key = colour ? [element("i", { className: "key", style: `background:${colour}` })] : [];
      return element("p", {}, ...key, name, element("span", { className: "value" }, value));
    });
    this.box.replaceChildren(element("b", {}, title), ...rows);
    this.box.hidden = false;
    this.follow(pointer);
  },

  follow({clientX, clientY}) {
    const {offsetWidth: width, offsetHeight: height, style} = this.box;
    const fits = clientX + width + 32 < innerWidth;
    style.left = `${Math.max(8, fits ? clientX + 16 : clientX - width - 16)}px`;
    style.top = `${Math.max(8, Math.min(clientY + 16, innerHeight - height - 8))}px`;
  },

  hide() {
    this.box.hidden = true;
  },
};
addEventListener("scroll", () => tooltip.hide());

// A panel's chart. `figure()` gives its traces and layout, and `describe(point)` a tooltip.
class Chart {
  constructor(id, figure, describe) {
    this.panel = document.getElementById(id);
    this.plot = this.panel.querySelector(".chart");
    this.figure = figure;
    this.draw();
    this.plot.on("plotly_hover", ({points, event}) => tooltip.show(describe(points[0]), event));
    this.plot.on("plotly_unhover", () => tooltip.hide());
    this.plot.addEventListener("mousemove", (event) => tooltip.follow(event));
    this.plot.addEventListener("mouseleave", () => tooltip.hide());
    for (const query of [DARK, NARROW]) query.addEventListener("change", () => this.draw());
  }

  draw() {
    const {traces, layout} = this.figure();
    this.plot.style.height = `${layout.height}px`;
    const shared = {
      paper_bgcolor: themed("card"),
      plot_bgcolor: themed("card"),
      font: {family: themed("sans"), size: 11.5, color: themed("muted")},
      showlegend: false,
      // On a touch screen, a drag must scroll the page.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    };
    const silent = traces.map((trace) => ({hoverinfo: "none", ...trace}));
    Plotly.react(this.plot, silent, {...shared, ...layout}, CONFIG);
    if (this.reset) this.reset.disabled = true;
  }

  addChoice(label, titles, choose) {
    if (titles.length === 0) return;
    const options = titles.map((title) => element("option", {}, title));
    const select = element("select", {ariaLabel: label}, ...options);
    select.onchange = () => {
      choose(select.selectedIndex);
      this.draw();
    };
    this.panel.querySelector(".controls").append(select);
  }

  addZoomReset() {
    this.reset = element("button", {disabled: true, onclick: () => this.draw()}, "Reset zoom");
    this.panel.querySelector(".controls").prepend(this.reset);
    this.plot.on("plotly_doubleclick", () => this.draw());
    this.plot.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change) this.reset.disabled = false;
    });
  }
}
