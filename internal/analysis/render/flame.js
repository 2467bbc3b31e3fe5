// Draws the flame graphs. flameData in flametree.go describes the numbers. Names only ever become text, never markup.
function showFlames(section) {
  const rowHeight = 20, leastPercent = 0.15;
  // A sliver gets no boxes below it, or one rare and deep stack would set the height of its graph.
  const leastPercentToOpen = 0.6;
  const data = JSON.parse(section.dataset.flames);
  const choice = section.querySelector("select"), everyFrame = section.querySelector("input");
  const detail = section.querySelector(".detail"), hint = detail.textContent;

  function frameAt(number) {
    const [file, name, line, own] = data.frames.slice(4 * number, 4 * number + 4);
    const kind = own ? "own" : data.texts[file] ? "library" : "remark";
    return { number, file: data.texts[file], name: data.texts[name], line, kind };
  }

  function readTree(numbers) {
    const path = [];
    for (let at = 0; at < numbers.length; at += 5) {
      const [depth, frame, total, running, disk] = numbers.slice(at, at + 5);
      path[depth] = { frame: frameAt(frame), total, running, disk, children: [] };
      path[depth - 1]?.children.push(path[depth]);
    }
    return path[0];
  }

  // The nearest boxes below a library's that are not a library's.
  function belowLibraries(node) {
    return node.children.flatMap((child) => (child.frame.kind === "library" ? belowLibraries(child) : [child]));
  }

  // Keeps, of each run of library frames, only the function that was called. Boxes that are then alike become one.
  // Where none of the user's code is above or below, the libraries are all that there is to see, and stay.
  function fold(node, isBelowOwn) {
    isBelowOwn ||= node.frame.kind === "own";
    const below = node.frame.kind === "library" ? belowLibraries(node) : [];
    const isFolded = node.frame.kind === "library" && (isBelowOwn || below.some((child) => child.frame.kind === "own"));
    const alike = new Map();
    for (const child of isFolded ? below : node.children) {
      const key = child.frame.kind === "library" ? child.frame.file + " " + child.frame.name : child.frame.number;
      alike.set(key, alike.has(key) ? join(alike.get(key), child) : child);
    }
    return { ...node, children: [...alike.values()].map((child) => fold(child, isBelowOwn)) };
  }

  function join(a, b) {
    const frame = a.frame.line === b.frame.line ? a.frame : { ...a.frame, line: 0 };
    return { frame, total: a.total + b.total, running: a.running + b.running, disk: a.disk + b.disk, children: [...a.children, ...b.children] };
  }

  function duration(ms) {
    const [size, unit] = [[3600e3, "h"], [60e3, "min"], [1e3, "s"]].find(([size]) => ms >= 2 * size) ?? [1, "ms"];
    return (ms / size).toLocaleString("en", { maximumFractionDigits: 1 }) + " " + unit;
  }

  const percent = (part, whole) => (100 * part / whole).toFixed(part < whole / 10 && part > 0 ? 1 : 0) + "%";
  const place = (frame, file) => (file ? `${file}${frame.line ? ":" + frame.line : ""} in ${frame.name}` : frame.name);

  function describe(node, root) {
    const disk = node.disk ? `, and waiting for disk ${percent(node.disk, node.total)}` : "";
    const figures = `${duration(node.total)}, or ${percent(node.total, root.total)} of this graph. `
      + `Running ${percent(node.running, node.total)} of that time${disk}.`;
    return node === root ? figures : `${place(node.frame, node.frame.file)}\n${figures}`;
  }

  // Draws a panel, zoomed in on the last box of a path from its root.
  function draw(figure, zoomPath) {
    const root = zoomPath[0], boxes = [];
    let rows = 0;
    function addBox(path, left, width) {
      const node = path.at(-1), box = document.createElement("button");
      box.className = node.frame.kind + (path.length < zoomPath.length ? " caller" : "");
      box.textContent = node === root ? "all, " + duration(root.total) : place(node.frame, node.frame.file.split("/").at(-1));
      box.title = describe(node, root);
      box.style.cssText = `left:${left}%;width:${width}%;top:${(path.length - 1) * rowHeight}px`;
      box.onmouseenter = box.onfocus = () => (detail.innerText = box.title);
      box.onmouseleave = () => (detail.textContent = hint);
      box.onclick = () => draw(figure, path)[path.length - 1].focus();
      boxes.push(box);
      rows = Math.max(rows, path.length);
    }
    function addChildren(path, left) {
      for (const child of path.at(-1).children) {
        const width = 100 * child.total / zoomPath.at(-1).total;
        if (width >= leastPercent) {
          addBox([...path, child], left, width);
        }
        if (width >= leastPercentToOpen) {
          addChildren([...path, child], left);
        }
        left += width;
      }
    }
    zoomPath.forEach((_, depth) => addBox(zoomPath.slice(0, depth + 1), 0, 100));
    addChildren(zoomPath, 0);
    const area = figure.querySelector(".boxes");
    area.style.height = rows * rowHeight + "px";
    area.replaceChildren(...boxes);
    figure.classList.toggle("zoomed", zoomPath.length > 1);
    return boxes;
  }

  function drawChoice() {
    section.querySelectorAll("figure").forEach((figure, panel) => {
      const root = readTree(data.graphs[choice.selectedIndex][panel]);
      figure.hidden = root.total <= 0;
      draw(figure, [everyFrame.checked ? root : fold(root, false)]);
    });
  }
  choice.onchange = everyFrame.onchange = drawChoice;
  drawChoice();
}
document.querySelectorAll("#flames").forEach(showFlames);
