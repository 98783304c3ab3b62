// Figures and names as the charts show them.

const DASH = "\u2013";

// As the core's format_time.
function formatTime(seconds) {
  if (seconds === null) return DASH;
  const size = Math.abs(seconds);
  const sign = seconds < 0 ? "-" : "";
  if (size < 999.5e-9) return `${sign}${(size * 1e9).toFixed(0)} ns`;
  const [unit, scale] = timeUnit(size);
  const value = size * scale;
  return `${sign}${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} ${unit}`;
}

// The unit that suits a time, and how many of it make a second.
function timeUnit(seconds) {
  if (seconds < 999.5e-9) return ["ns", 1e9];
  if (seconds < 999.5e-6) return ["µs", 1e6];
  if (seconds < 999.5e-3) return ["ms", 1e3];
  if (seconds < 600) return ["s", 1];
  return seconds < 7200 ? ["min", 1 / 60] : ["h", 1 / 3600];
}

// As the core's format_number.
function formatNumber(value) {
  if (value === null) return DASH;
  const digits = value >= 1000 ? {maximumFractionDigits: 0} : {maximumSignificantDigits: 4};
  return value.toLocaleString("en-US", digits);
}

// Plotly reads tags, entities and $maths$ in every label. No template is used, so %{x} is inert.
function literal(name) {
  return name.replace(/[&<>$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

// Keeps the end, which is where paths differ.
function shortened(name, most) {
  const characters = [...name];
  return characters.length <= most ? name : `…${characters.slice(1 - most).join("")}`;
}

function largest(values) {
  return values.reduce((most, value) => Math.max(most, value), 0);
}
