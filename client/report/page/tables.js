// Everything that is read rather than plotted.

const SPIKES_UNFOLDED = 12;
const VERDICTS_UNFOLDED = 8;

const countOfBad = (count) => (count > 0 ? alerting(whole(count)) : "0");
const boldIf = (condition, text) => (condition ? element("strong", {}, text) : text);

function armTable({rows}) {
  const {plain, signed, interval} = numberStyle(rows);
  const any = (field) => rows.some((row) => row[field] !== null);
  const paired = (write) => (row) => (row.arm === baseline ? "" : write(row));
  const others = rows.filter((row) => row.arm !== baseline);
  const delta = (row) =>
    row.arm === baseline ? "baseline" : boldIf(isSignificant(row), signed(row.delta));
  return table([
    ["arm", (row) => keyed(row.arm), "text"],
    any("best") && [`best ${findings.best_over}`, (row) => row.best ?? ABSENT],
    ["n", (row) => whole(row.n)],
    ["diverged", (row) => countOfBad(row.diverged)],
    ["missing", (row) => countOfBad(row.missing)],
    any("mean") && ["mean", (row) => plain(row.mean)],
    any("std") && ["std", (row) => plain(row.std)],
    any("std") && ["95% CI", (row) =>
      row.ci_low === null ? ABSENT : "±" + plain((row.ci_high - row.ci_low) / 2)],
    others.some((row) => row.n_pairs !== row.n) && ["pairs", paired((row) => whole(row.n_pairs))],
    others.length > 0 && ["Δ", delta],
    any("delta_ci_low") &&
      ["95% CI of Δ", paired((row) => interval(row.delta_ci_low, row.delta_ci_high, signed))],
    any("p") && ["p", paired((row) => pValue(row.p))],
    any("p") && ["p (Holm)", paired((row) => boldIf(isSignificant(row), pValue(row.p_holm)))],
  ], rows);
}

// A row for each cell and a column for each arm, like the main table of a paper.
function cellOverview(choose) {
  const name = (cell) => link(cell.name || "the rest", () => choose(cell));
  const entry = (arm) => (cell) => {
    const row = cell.rows.find((candidate) => candidate.arm === arm);
    if (!row) return "";
    const {plain, signed} = numberStyle(cell.rows);
    const gaps = ["diverged", "missing"].filter((field) => row[field] > 0)
      .map((field) => element("div", {}, alerting(`${row[field]} ${field}`)));
    if (arm === baseline) return [plain(row.mean), gaps];
    const alone = row.delta === null && row.mean !== null;
    return [alone ? `(${plain(row.mean)})` : boldIf(isSignificant(row), signed(row.delta)), gaps];
  };
  const ordered = [baseline, ...arms.filter((arm) => arm !== baseline)].filter(Boolean);
  const heading = (arm) => (arm === baseline ? arm.label : `Δ ${arm.label}`);
  const verdicts = () => definitions(cells.map((cell) => [name(cell), cell.verdict]));
  return [
    table([["cell", name, "text"], ...ordered.map((arm) => [heading(arm), entry(arm)])], cells),
    note(`The mean ${metric} of ${baseline?.label}, then each arm's paired difference from it, ` +
      "in bold where p < 0.05 after Holm's correction. An arm that cannot be paired has its own " +
      "mean, in brackets. Choose a cell to see it below."),
    cells.length <= VERDICTS_UNFOLDED ? verdicts()
      : folded(`All ${cells.length} verdicts`, verdicts),
  ];
}

function stabilityTable() {
  const count = (kind) => (arm) => whole(arm.counts[kind] ?? 0);
  const score = (name) => findings.stability.some((arm) => arm[name] !== null) &&
    [`score, ${name}`, (arm) => (arm[name] === null ? ABSENT : `${arm[name].toFixed(3)}%`)];
  return table([
    ["arm", (arm) => arm.arm, "text"],
    ["runs", (arm) => whole(arm.runs)],
    ["diverged", (arm) => countOfBad(arm.counts.divergence ?? 0)],
    ["spikes: data", count("data")],
    ["model", count("model")],
    ["unknown", count("unknown")],
    score("loss"),
    score("grad_norm"),
  ], findings.stability);
}

function spikeTable(spikes) {
  const untilEnd = (from) => (spike) => {
    if (spike.end !== null) return whole(spike.end - spike[from]);
    return spike.kind === "spike" ? "open" : "never";
  };
  const height = ({peak, baseline: before}) =>
    rounded(!isNumber(peak) ? peak : before === null ? null : peak - before);
  return table([
    ["run", (spike) => spike.run.position || code(spike.run.id), "prose"],
    ["kind", (spike) => (spike.kind === "spike" ? "spike" : alerting(spike.kind)), "text"],
    ["cause", (spike) => spike.cause, "text"],
    ["start", (spike) => whole(spike.start)],
    ["height", height],
    ["length", untilEnd("start")],
    ["recovery", untilEnd("peak_step")],
    ["grad_norm before", (spike) => rounded(spike.grad)],
  ], spikes);
}

function spikeAccount() {
  const {spikes, spike_count: total} = findings;
  const scored = findings.stability.some((arm) => arm.loss !== null);
  const scoreNote = scored && note("A score is the share of values that lie at least 7 standard " +
    "deviations from the mean of the 1,000 before them.");
  if (total === 0) {
    const none = `No run has spiked or diverged${findings.runs_left > 0 ? " so far" : ""}.`;
    return [element("p", {}, none), scored && stabilityTable(), scoreNote];
  }
  const rest = spikes.slice(SPIKES_UNFOLDED);
  return [
    stabilityTable(),
    note("Over the whole sweep. The cause is data if another model spiked on the same batch, " +
      "model if all that saw that batch stayed calm, and unknown otherwise."),
    scoreNote,
    element("h3", {}, "Divergences first, then the tallest spikes"),
    spikeTable(spikes.slice(0, SPIKES_UNFOLDED)),
    rest.length > 0 && folded(`${whole(rest.length)} more`, () => spikeTable(rest)),
    total > spikes.length && warning(`This file lists and marks ${whole(spikes.length)} of ` +
      `${whole(total)}. The counts and the bands take in all, and geosweep spikes lists them.`),
  ];
}

function runTable() {
  const state = (run) => (run.state === "succeeded" ? run.state : alerting(run.state));
  return table([
    ["id", (run) => code(run.id), "text"],
    runs.length > 1 && ["axes", (run) => run.position, "prose"],
    ["state", state, "text"],
    ["step", (run) => whole(run.step)],
    ["val_loss", (run) => rounded(run.val_loss)],
    runs.some((run) => run.error) && ["why", (run) => run.error, "prose"],
  ], runs);
}

function datasetFacts(dataset) {
  const tokens = `${whole(dataset.train_tokens)} for training, ` +
    `${whole(dataset.val_tokens)} for validation`;
  return [
    element("h3", {}, `Dataset ${dataset.names.join(", ")}`),
    definitions([
      ["Content hash", code(dataset.hash)],
      ["Tokenizer", dataset.tokenizer],
      ["Tokens", dataset.split ? `${tokens} (${dataset.split})` : tokens],
      ["Sources", dataset.sources.join(", ") || ABSENT],
    ]),
  ];
}

function provenance() {
  const machines = findings.machines.map((pairs) => Object.fromEntries(pairs));
  const builtin = findings.trainer === "builtin";
  const shared = findings.shared_params.filter(([, value]) => value !== "");
  return [
    findings.file ? element("pre", {}, findings.file)
      : note("This sweep was submitted without its file."),
    definitions([
      ["Submitted", utc(findings.submitted_ms)],
      ["Trainer", builtin ? "geosweep-train" : findings.trainer],
      ["Same in all runs", code(shared.map((pair) => pair.join("=")).join("  "))],
      ["This report", code(findings.command)],
      ["Versions", `geosweep ${findings.client_version}, server ${findings.server_version}, ` +
        `plotly.js ${Plotly.version}`],
    ]),
    findings.datasets.flatMap(datasetFacts),
    machines.length > 0 && element("h3", {}, "What trained the runs"),
    machines.length > 0 && table([
      [builtin ? "build" : "hash of the trainer", (machine) => code(machine.code), "text"],
      ["device", (machine) => machine.device, "text"],
      ["threads", (machine) => machine.threads],
      ["runs", (machine) => machine.runs],
    ], machines),
    folded(runs.length === 1 ? "The run" : `All ${whole(runs.length)} runs`, runTable),
  ];
}
