// Draws a few steps, lane by lane. measure.Excerpt describes the numbers. Names only ever become text, never markup.
function showEvidence(figure, data) {
  const rowHeight = 17, axisHeight = 20, titleWidth = 150, shortestView = 1000;
  const canvas = figure.querySelector("canvas"), pen = canvas.getContext("2d"), detail = figure.querySelector(".detail");
  const parts = JSON.parse(figure.dataset.parts);
  const styleOf = (kind) => (Object.hasOwn(data.kinds, kind) ? data.kinds[kind] : { colour: "#98a0a8", label: kind });

  const rows = [], kinds = new Set();
  let first = Infinity, last = -Infinity;
  for (const part of parts) {
    const excerpt = data.excerpts[part.excerpt];
    first = Math.min(first, part.offset);
    last = Math.max(last, part.offset + excerpt.end_ns - excerpt.start_ns);
    if (parts.length > 1) rows.push({ title: part.title, isHeading: true, spans: [] });
    for (const lane of excerpt.lanes ?? []) {
      const spans = [];
      for (let at = 0; at < lane.spans.length; at += 4) {
        const [start, length, name, kind] = lane.spans.slice(at, at + 4);
        const style = styleOf(excerpt.names[kind]);
        spans.push({ start: part.offset + start, length, style, name: name === kind ? style.label : excerpt.names[name] });
        if (lane.title.startsWith("GPU")) kinds.add(excerpt.names[kind]);
      }
      rows.push({ title: lane.title, spans });
    }
  }
  let from = first, to = last;

  function duration(ns, digits = 3) {
    const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => Math.abs(ns) >= size) ?? [1, "ns"];
    return ns === 0 ? "0" : Number((ns / size).toPrecision(digits)) + " " + unit;
  }

  const plotWidth = () => Math.max(canvas.clientWidth - titleWidth, 1);
  const xOf = (time) => titleWidth + (time - from) / (to - from) * plotWidth();
  const timeOf = (x) => from + (x - titleWidth) / plotWidth() * (to - from);

  function drawAxis(colours, height) {
    const least = (to - from) * 110 / plotWidth(), power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
    for (let tick = Math.ceil((from - first) / step) * step; first + tick <= to; tick += step) {
      pen.fillStyle = colours.line;
      pen.fillRect(xOf(first + tick), 4, 1, height);
      pen.fillStyle = colours.dim;
      const label = duration(tick, 9), left = xOf(first + tick) + 4;
      if (left + pen.measureText(label).width <= canvas.clientWidth) pen.fillText(label, left, axisHeight / 2);
    }
  }

  function isDark(colour) {
    const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
    return 3 * red + 6 * green + blue < 1400;
  }

  function drawSpan(span, top) {
    const left = Math.max(xOf(span.start), titleWidth), width = Math.min(xOf(span.start + span.length), canvas.clientWidth) - left;
    pen.fillStyle = span.style.colour;
    // A sliver keeps its true width, so that a row of them is as pale as the GPU is idle.
    pen.fillRect(left, top + 1, width > 4 ? width - 1 : Math.max(width, 0.15), rowHeight - 2);
    const letters = Math.floor((width - 8) / 6.2);
    if (letters >= 3) {
      pen.fillStyle = isDark(span.style.colour) ? "#fff" : "#1c2430";
      pen.fillText(span.name.length > letters ? span.name.slice(0, letters - 1) + "…" : span.name, left + 3, top + rowHeight / 2, width - 5);
    }
  }

  function draw() {
    const height = axisHeight + rows.length * rowHeight + 2, page = getComputedStyle(figure);
    const colours = Object.fromEntries(["ink", "dim", "line"].map((name) => [name, page.getPropertyValue("--" + name)]));
    canvas.style.height = height + 2 + "px";
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";
    pen.font = "11px system-ui, sans-serif";
    drawAxis(colours, height);
    rows.forEach((row, number) => {
      const top = axisHeight + number * rowHeight;
      pen.font = (row.isHeading ? "bold " : "") + "11px system-ui, sans-serif";
      pen.fillStyle = row.isHeading ? colours.ink : colours.dim;
      pen.fillText(row.title, 4, top + rowHeight / 2, titleWidth - 8);
      for (const span of row.spans) {
        if (span.start < to && span.start + span.length > from) drawSpan(span, top);
      }
    });
    figure.dataset.shown = Math.round(to - from);
  }

  function show(start, length) {
    length = Math.min(Math.max(length, shortestView), last - first);
    from = Math.min(Math.max(start, first), last - length);
    to = from + length;
    draw();
  }

  const zoom = (factor, around = (from + to) / 2) => show(around - (around - from) * factor, (to - from) * factor);
  const move = (share) => show(from + share * (to - from), to - from);

  function describe(event) {
    const row = rows[Math.floor((event.offsetY - axisHeight) / rowHeight)], time = timeOf(event.offsetX), slack = (to - from) / plotWidth();
    const span = row?.spans.findLast((span) => span.start - slack <= time && time <= span.start + span.length + slack);
    const kind = span && span.name !== span.style.label ? ` (${span.style.label})` : "";
    detail.textContent = span ? `${span.name}${kind}: ${duration(span.length)}, at ${duration(span.start - first, 6)}` : "";
  }

  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => (event.buttons ? move(-event.movementX / plotWidth()) : describe(event));
  canvas.ondblclick = (event) => zoom(1 / 4, timeOf(event.offsetX));
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(event.deltaY > 0 ? 1.3 : 1 / 1.3, timeOf(event.offsetX));
  }, { passive: false });
  const keys = { "+": () => zoom(1 / 2), "=": () => zoom(1 / 2), "-": () => zoom(2), ArrowLeft: () => move(-0.2), ArrowRight: () => move(0.2) };
  canvas.onkeydown = (event) => Object.hasOwn(keys, event.key) && keys[event.key]();
  const [zoomIn, zoomOut, all] = figure.querySelectorAll("button");
  zoomIn.onclick = keys["+"];
  zoomOut.onclick = keys["-"];
  all.onclick = () => show(first, last - first);

  const labels = new Map([...kinds].map((kind) => [styleOf(kind).label, styleOf(kind).colour]));
  for (const [label, colour] of labels) {
    const entry = document.createElement("span"), swatch = document.createElement("i");
    swatch.style.background = colour;
    entry.append(swatch, label);
    figure.querySelector(".legend").append(entry, " ");
  }
  addEventListener("resize", draw);
  draw();
}
for (const holder of document.querySelectorAll("#evidence")) {
  const data = JSON.parse(holder.dataset.evidence);
  document.querySelectorAll(".evidence").forEach((figure) => showEvidence(figure, data));
}
