// Plots of the server's statistics: differences from the baseline, and means along an axis.

function errorBars(rows, [middle, low, high], colour) {
  const reach = (end) =>
    rows.map((row) => (isNumber(row[end]) ? Math.abs(row[end] - row[middle]) : null));
  return {array: reach(high), arrayminus: reach(low), color: colour, thickness: 1.5, width: 4};
}

const survivors = (row) => (row.diverged > 0 ? `, ${row.diverged} diverged` : "");

function drawForest(parent, cell, name) {
  if (!cell.rows.some((row) => isNumber(row.delta))) return;
  const figure = new Figure(parent, name, `Difference from ${baseline.label}, 95% CI`);
  const {signed, interval} = numberStyle(cell.rows);
  // An arm without a difference keeps its place, so that it is seen to have none.
  const rows = shownRows(cell).filter((row) => row.arm !== baseline);
  const traces = rows.map((row, place) => trace(row.arm, "difference", {
    x: [row.delta],
    y: [place],
    mode: "markers",
    marker: {
      symbol: row.arm.symbol,
      size: 9,
      color: isSignificant(row) ? row.arm.colour : "#fff",
      line: {color: row.arm.colour, width: 1.5},
    },
    error_x: errorBars([row], ["delta", "delta_ci_low", "delta_ci_high"], row.arm.colour),
    hovertext: [[
      `${row.arm.label}: ${signed(row.delta)}`,
      `95% CI ${interval(row.delta_ci_low, row.delta_ci_high, signed)}`,
      `p (Holm) ${pValue(row.p_holm)}, ${counted(row.n_pairs, "pair")}${survivors(row)}`,
    ].map(plotText).join("<br>")],
  }));
  const ends = rows.flatMap((row) => [row.delta, row.delta_ci_low, row.delta_ci_high]);
  const [low, high] = extent([0, ...ends]);
  const room = 0.06 * (high - low) || 1;
  const label = (row) => plotText(shortened(row.arm.label, 28)) +
    (row.diverged > 0 ? `<br>(${row.diverged} diverged)` : "");
  figure.draw(subjectOf(cell), traces, {
    height: 64 + 30 * Math.max(rows.length, 2),
    margin: {l: 10, r: 14, t: 6, b: 10},
    xaxis: axis(`Δ ${metric} (filled: p < 0.05 after Holm)`, {
      range: [low - room, high + room],
      zeroline: true,
      zerolinecolor: INK,
    }),
    yaxis: axis("", {
      tickvals: rows.map((_, place) => place),
      ticktext: rows.map(label),
      range: [rows.length - 0.5, -0.5],
      fixedrange: true,
      ticks: "",
      ticklabelstandoff: 8,
      showline: false,
    }),
  });
}

const valueOn = (name, cell, row) => cell.params.get(name) ?? row.arm.params.get(name);

// Where a row lies along an axis, as {x, label}. A size lies at its blocks' count of weights.
function placeOn(name, cell, row) {
  const given = valueOn(name, cell, row);
  const params = row.runs[0]?.params ?? new Map();
  const label = given === "default" ? params.get(name) ?? given : given;
  if (name === "model_size" && findings.trainer === "builtin") {
    return {x: 12 * params.get("layers") * params.get("width") ** 2, label};
  }
  const x = label.trim() === "" ? NaN : Number(label);
  return {x, label: isNumber(x) && !Number.isInteger(x) ? String(+x.toPrecision(4)) : label};
}

// The rows that lie along an axis through the chosen cell.
function pointsAlong(name) {
  const others = findings.cell_axes.filter((other) => other !== name);
  const points = cells
    .filter((cell) => others.every((o) => cell.params.get(o) === choice.cell.params.get(o)))
    .flatMap((cell) => cell.rows
      .filter((row) => valueOn(name, cell, row) !== undefined)
      .map((row) => ({row, ...placeOn(name, cell, row)})));
  const labels = distinct(points.map((point) => point.label));
  const named = !points.every((point) => isNumber(point.x));
  // Sizes have an order even when only their names are known: the sweep file's.
  if (labels.length < 2 || (named && name !== "model_size")) return null;
  if (!points.some((point) => isNumber(point.row.mean))) return null;
  if (named) points.forEach((point) => (point.x = labels.indexOf(point.label)));
  const fixed = others.filter((other) => choice.cell.params.has(other))
    .map((other) => `${other}=${choice.cell.params.get(other)}`);
  return {name, points: points.sort((a, b) => a.x - b.x), fixed: fixed.join(" ")};
}

// One line for the arms that differ in this axis alone.
function trendTraces(name, points) {
  const groups = new Map();
  for (const point of points.filter(({row}) => !choice.hiddenArms.has(row.arm))) {
    const rest = [...point.row.arm.params].filter(([other]) => other !== name);
    const key = rest.map((pair) => pair.join("=")).join(" ");
    groups.set(key, [...(groups.get(key) ?? []), point]);
  }
  return [...groups].map(([key, group]) => {
    const rows = group.map((point) => point.row);
    const {arm} = rows[0];
    const {plain, interval} = numberStyle(rows);
    return trace(arm, "trend", {
      name: plotText(arm.params.has(name) ? key || metric : arm.label),
      showlegend: true,
      x: group.map((point) => point.x),
      y: rows.map((row) => row.mean),
      error_y: errorBars(rows, ["mean", "ci_low", "ci_high"], translucent(arm.colour, 0.6)),
      mode: "lines+markers",
      marker: {
        symbol: arm.symbol,
        size: 7,
        color: rows.map((row) => (row.diverged > 0 ? "#fff" : arm.colour)),
        line: {color: arm.colour, width: 1.5},
      },
      hovertext: rows.map((row) => plotText(`${row.arm.label}: ${plain(row.mean)} ` +
        `${interval(row.ci_low, row.ci_high, plain)}, n = ${row.n}${survivors(row)}`)),
    });
  });
}

function drawTrends() {
  const trends = [...findings.cell_axes, ...findings.by].map(pointsAlong).filter(Boolean);
  const caption = ({name, fixed}) => `${metric} against ${name}${fixed && " at "}${fixed}`;
  const figures = placeFigures(find("#trends"), trends.map((t) => [`trend ${t.name}`, caption(t)]));
  const names = new Intl.ListFormat("en-GB").format(trends.map((trend) => trend.name));
  find("#trends h2").textContent = `Across ${names}`;
  trends.forEach(({name, points}, i) => {
    const ticks = new Map(points.map((point) => [point.x, plotText(point.label)]));
    const [low, high] = extent([...ticks.keys()]);
    const bySize = name === "model_size" && findings.trainer === "builtin";
    figures[i].draw(findings.sweep, trendTraces(name, points), {
      hovermode: "x unified",
      xaxis: axis(bySize ? "model_size, placed by the weights in its blocks" : name, {
        type: low > 0 && high >= 4 * low ? "log" : "linear",
        tickvals: [...ticks.keys()],
        ticktext: [...ticks.values()],
      }),
      yaxis: axis(metric),
    });
  });
}
