// What findings.cpp wrote, with its references followed, and how each arm is drawn.

const findings = JSON.parse(find("#findings").textContent);
const {arms, runs, lines, metric} = findings;
const cells = findings.by_cell.cells;

// What the reader has chosen.
const choice = {cell: cells[0], hiddenArms: new Set()};

for (const arm of arms) arm.params = new Map(arm.params);
for (const run of runs) {
  run.params = new Map([...findings.shared_params, ...run.params]);
  run.spikes = [];
}
for (const spike of findings.spikes) {
  spike.run = runs[spike.run];
  spike.run.spikes.push(spike);
}
for (const line of lines) {
  line.runs = line.runs.map((place) => runs[place]);
  line.curves = new Map(line.curves);
  line.succeeded = line.runs[0].state === "succeeded";
}
for (const cell of [...cells, ...(findings.overall?.cells ?? [])]) {
  cell.params = new Map(cell.params);
  for (const row of cell.rows) {
    row.arm = arms[row.arm];
    row.runs = row.runs.map((place) => runs[place]);
    row.lines = row.lines?.map((place) => lines[place]);
  }
}

const baseline = arms.find((arm) => arm.is_baseline);
const shownRows = (cell) => cell.rows.filter((row) => !choice.hiddenArms.has(row.arm));
const isSignificant = (row) => row.p_holm !== null && row.p_holm < 0.05;

// Each is {row, line}.
const linesOf = (rows) => rows.flatMap((row) => row.lines.map((line) => ({row, line})));

function runName(arm, run) {
  return run.params.has("seed") ? `${arm.label}, seed ${run.params.get("seed")}` : arm.label;
}

function lineName({row, line}) {
  const [run] = line.runs;
  return line.succeeded ? row.arm.label : `${runName(row.arm, run)} (${run.state})`;
}

// Okabe and Ito's palette for colour-blind readers, less its yellow, which is too faint on white.
const PALETTE = ["#333333", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"];
const NORMS = ["pre", "geonorm", "post", "deepnorm", "sandwich"];
const DASHES = ["", "7,3", "2,3", "9,3,2,3", "14,4", "4,7"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-down", "cross", "star", "hourglass"];

// A norm has the same colour in every report. Arms that share a colour differ in dash and symbol.
function styleArms() {
  const families = arms.some((arm) => NORMS.includes(arm.params.get("norm")))
    ? arms.map((arm) => arm.params.get("norm"))
    : arms;
  const free = PALETTE.filter((_, i) => i >= NORMS.length || !families.includes(NORMS[i]));
  const others = distinct(families).filter((family) => !NORMS.includes(family));
  const uses = new Map();
  arms.forEach((arm, i) => {
    const colour = PALETTE[NORMS.indexOf(families[i])] ??
      free[others.indexOf(families[i]) % free.length];
    const earlier = uses.get(colour) ?? 0;
    uses.set(colour, earlier + 1);
    arm.colour = colour;
    arm.dash = DASHES[earlier % DASHES.length];
    arm.symbol = SYMBOLS[earlier % SYMBOLS.length];
  });
}
styleArms();

// Past this many arms the lines would look alike, and be slow to draw.
const ARMS_AT_FIRST = PALETTE.length * DASHES.length;
for (const {arm} of cells.flatMap((cell) => cell.rows.slice(ARMS_AT_FIRST))) {
  if (arm !== baseline) choice.hiddenArms.add(arm);
}

// The arm's name after a sample of its line.
function keyed(arm) {
  const svg = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const sample = svg("path", {
    d: "M0 6H28", stroke: arm.colour, "stroke-width": 3, "stroke-dasharray": arm.dash || "none",
  });
  return [add(svg("svg", {class: "key", "aria-hidden": true}), sample), arm.label];
}
