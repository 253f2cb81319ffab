// What each block does to the state, at a step that the reader chooses.

const LAYER_PLOTS = [
  ["radius", "Radius of the state after each block", "radius"],
  ["angle", "Angle that each block turns the state through", "angle (radians)"],
  ["grad_norm", "Gradient norm of each block", "gradient norm"],
  ["clamped", "Share of tokens at the clamp", "share"],
];

// The line's latest measurement at or before a step.
function layerPoints({layers}, name, step) {
  const measuredAt = layers.step.findLast((candidate) => candidate <= step);
  return layers.layer.flatMap((layer, i) => {
    const [mean, low, high] = ["mean", "low", "high"].map((part) => layers[`${name}_${part}`][i]);
    if (layers.step[i] !== measuredAt || mean === null) return [];
    const text = `${spreadText({mean, low, high})} at step ${whole(measuredAt)}`;
    return [{first: layer, last: layer, mean, low, high, text}];
  });
}

function drawLayer(figure, [name, , title], step) {
  const drawn = linesOf(shownRows(choice.cell)).filter(({line}) => line.layers)
    .map((one) => ({...one, points: layerPoints(one.line, name, step)}))
    .filter(({points}) => points.length > 0);
  const points = drawn.flatMap((one) => one.points);
  const [low, high] = extent(points.flatMap((point) => [point.low, point.high]));
  const blocks = distinct(points.map((point) => point.first)).length;
  const subject = `${subjectOf(choice.cell)}, step ${step}`;
  figure.draw(subject, drawn.flatMap((one) => bandTraces(one, one.points, blocks <= 32)), {
    height: 280,
    hovermode: "x unified",
    hoversort: "value descending",
    xaxis: axis("block", {dtick: Math.ceil(blocks / 12) || 1}),
    yaxis: axis(title,
      low > 0 && high > 30 * low ? logarithmic(Math.log10(high / low)) : {rangemode: "tozero"}),
  });
}

// The slider starts at the last step, and stays where it is if `keepStep`.
function drawLayers(keepStep) {
  const measured = linesOf(choice.cell.rows).map(({line}) => line.layers).filter(Boolean);
  const plots = LAYER_PLOTS.filter(([name]) =>
    measured.some((layers) => layers[`${name}_mean`].some(isNumber)));
  const named = plots.map(([name, caption]) => [`layers ${name}`, caption]);
  const figures = placeFigures(find("#layers"), named);
  const steps = distinct(measured.flatMap((layers) => layers.step)).sort((a, b) => a - b);
  if (steps.length === 0) return;

  const slider = find("#layers input");
  slider.max = steps.length - 1;
  slider.hidden = steps.length === 1;
  if (!keepStep) slider.value = slider.max;
  slider.oninput = () => {
    const step = steps[slider.value];
    find("#layers output").textContent = `Step ${whole(step)}`;
    figures.forEach((figure, i) => drawLayer(figure, plots[i], step));
  };
  slider.oninput();
}
