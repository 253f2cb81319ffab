// Curves over the steps. The file holds more detail than a plot has room for, so each zoom draws
// its own steps afresh.

const POINTS_ACROSS = 110;
const CURVE_CAPTIONS = new Map([["val_loss", "Validation loss"], ["loss", "Training loss"]]);

// The stretches between two steps, and one more on each side, merged down to about POINTS_ACROSS.
// Merging keeps the extremes and the mean.
function stretchesWithin(curve, [from, to], scale) {
  const start = Math.max(curve.last.findIndex((step) => step >= from) - 1, 0);
  const past = curve.first.findIndex((step) => step > to);
  const end = past < 0 ? curve.first.length : past + 1;
  const slotWidth = (scale(to) - scale(from)) / POINTS_ACROSS;
  const merged = [];
  for (let i = start; i < end; ++i) {
    const [first, last, count] = [curve.first[i], curve.last[i], curve.count[i]];
    const [mean, low, high] = [curve.mean[i], curve.low[i], curve.high[i]];
    const slot = end - start <= POINTS_ACROSS ? i
      : Math.floor((scale(Math.min(first, to - 0.5)) - scale(from)) / slotWidth);
    const previous = merged.at(-1);
    if (previous?.slot !== slot) {
      merged.push({slot, first, last, count, mean, low, high});
      continue;
    }
    previous.last = last;
    previous.count += count;
    previous.mean += (mean - previous.mean) * (count / previous.count);
    previous.low = Math.min(previous.low, low);
    previous.high = Math.max(previous.high, high);
  }
  return merged.map((point) => {
    const steps = point.first === point.last ? ""
      : ` over steps ${whole(point.first)} to ${whole(point.last)}`;
    return {...point, text: spreadText(point) + steps};
  });
}

// All that the successful runs did is in view. A run on its way to infinity may leave by the top,
// lest it flatten the others.
function valueRange(drawn, marks, [from, to], logValues) {
  const scale = logValues ? Math.log10 : (value) => value;
  const inView = drawn.map(({line, points}) => {
    const inside = points.filter((point) => point.last >= from && point.first <= to);
    const crosses = points[0].first < from && points.at(-1).last > to;
    return {line, points: inside.length < 2 && crosses ? points : inside};
  });
  const values = (points) => points.flatMap((point) => [point.low, point.high]).map(scale);
  const peaks = marks.map((mark) => mark.value).filter(isNumber).map(scale);
  const [low, highest] = extent([...inView.flatMap(({points}) => values(points)), ...peaks]);
  if (low > highest) return undefined;
  const [, usual] = extent(inView.flatMap(({line, points}) =>
    values(line.runs[0].state === "diverged" ? points.slice(0, 1) : points)));
  const high = usual > low ? Math.min(highest, low + 1.3 * (usual - low)) : highest;
  const room = 0.05 * (high - low || Math.abs(high) || 1);
  return [low - room, high + room];
}

function spikeText(arm, spike) {
  return `${runName(arm, spike.run)}: ${spike.kind} from step ${whole(spike.start)}, ` +
    `peak ${rounded(spike.peak)}, cause: ${spike.cause}`;
}

// A spike is marked at its peak in the training loss. A divergence is marked in every curve, at
// the top edge, where it starts.
function marksOf(rows, name) {
  const spikesOf = (row) => row.runs.flatMap((run) => run.spikes);
  return rows.flatMap((row) => spikesOf(row).flatMap((spike) => {
    const {arm} = row;
    if (spike.kind !== "spike") return [{arm, spike, step: spike.start, value: Infinity}];
    return name === "loss" ? [{arm, spike, step: spike.peak_step, value: spike.peak}] : [];
  }));
}

function markTraces(allMarks, top) {
  return distinct(allMarks.map((mark) => mark.arm)).map((arm) => {
    const marks = allMarks.filter((mark) => mark.arm === arm);
    const pick = (forSpike, forDivergence) =>
      marks.map(({spike}) => (spike.kind === "spike" ? forSpike : forDivergence));
    return trace(arm, "spikes", {
      x: marks.map((mark) => mark.step),
      y: marks.map((mark) => Math.min(mark.value, top)),
      hovertext: marks.map((mark) => plotText(spikeText(arm, mark.spike))),
      mode: "markers",
      cliponaxis: false,
      marker: {
        symbol: pick("triangle-up", "x"),
        size: pick(10, 12),
        color: arm.colour,
        opacity: 1,
        line: {color: "#fff", width: 0.7},
      },
    });
  });
}

// `zoom` has the ranges that the reader chose, as Plotly gives them: logarithms on a log axis.
function drawCurve(figure, name, zoom = {}) {
  const logSteps = find("#log-steps").checked;
  const logValues = find("#log-values").checked;
  const scale = logSteps ? (step) => Math.log10(Math.max(step, 0.5)) : (step) => step;
  const having = (rows) => linesOf(rows).filter(({line}) => line.curves.has(name));
  const rows = shownRows(choice.cell);

  const allMarks = marksOf(rows, name);
  const [firstStep, lastStep] = extent([
    ...having(choice.cell.rows).flatMap(({line}) => line.curves.get(name).first.slice(0, 1)),
    ...having(choice.cell.rows).flatMap(({line}) => line.curves.get(name).last.slice(-1)),
    ...allMarks.map((mark) => mark.step),
  ]);
  const steps = zoom.x?.map((x) => (logSteps ? 10 ** x : x)) ??
    [find("#second-half").checked ? lastStep / 2 : logSteps ? firstStep : 0, lastStep];
  const marks = allMarks.filter(({step}) => steps[0] <= step && step <= steps[1]);
  const drawn = having(rows).map((one) =>
    ({...one, points: stretchesWithin(one.line.curves.get(name), steps, scale)}));

  const [left, right] = steps.map(scale);
  const room = 0.015 * (right - left) || 0.5;
  const range = zoom.y ?? valueRange(drawn, marks, steps, logValues);
  const top = !range ? 1 : logValues ? 10 ** range[1] : range[1];
  const traces = drawn.flatMap((one) => bandTraces(one, one.points, one.points.length <= 24));
  if (range && !logValues) {
    // A loss of 1e38, far above the plot, would overflow SVG's coordinates.
    const ceiling = top + 1000 * (top - range[0]);
    for (const one of traces) one.y = one.y.map((value) => Math.min(value, ceiling));
  }
  return figure.draw(subjectOf(choice.cell), [...traces, ...markTraces(marks, top)], {
    height: 370,
    hovermode: "x unified",
    hoversort: "value descending",
    xaxis: axis("step", {
      ...(logSteps ? logarithmic(right - left) : {type: "linear"}),
      range: zoom.x ?? [left - room, right + room],
      hoverformat: ",d",
    }),
    yaxis: axis(name, {
      ...(logValues && range ? logarithmic(range[1] - range[0]) : {type: "linear"}),
      range,
    }),
  });
}

function followZoom(figure, name) {
  let zoom = {};
  figure.plot.on("plotly_relayout", (change) => {
    const chosen = (side) => (`${side}axis.range[0]` in change
      ? [0, 1].map((end) => change[`${side}axis.range[${end}]`]) : undefined);
    if (!chosen("x") && !chosen("y")) return;
    zoom = {x: chosen("x") ?? zoom.x, y: chosen("y")};
    drawCurve(figure, name, zoom);
  });
  figure.plot.on("plotly_doubleclick", () => drawCurve(figure, name, (zoom = {})));
  figure.redraw = () => drawCurve(figure, name, zoom);
}

let curveFigures = [];

function drawCurves() {
  const names = distinct([metric, "val_loss", "loss"]).filter((name) =>
    linesOf(choice.cell.rows).some(({line}) => line.curves.has(name)));
  const plots = names.map((name) => [`curve ${name}`, CURVE_CAPTIONS.get(name) ?? name]);
  curveFigures = placeFigures(find("#curves"), plots);
  curveFigures.forEach((figure, i) => {
    drawCurve(figure, names[i]);
    followZoom(figure, names[i]);
  });
}

// Keeps the zoom, so that arms can be toggled while looking closely.
const redrawCurves = () => curveFigures.forEach((figure) => figure.redraw());
