// Python stacks as a flame graph that grows downwards. For a slowdown there are two, on one scale.

function showFlameGraph({processes}) {
  const ROW_HEIGHT = 22;
  const MOST_LEVELS = 24;
  const NARROWEST = 0.002;  // of the graph
  const STATES = [["running"], ["waiting for the GIL", "var(--gil)"], ["blocked", "var(--blocked)"]];
  const panel = document.getElementById("flame");
  const graphs = panel.querySelector(".flames");
  const chosen = {};
  let process, tree, zoomed;

  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const baseName = (file) => file.slice(file.lastIndexOf("/") + 1);

  function buildTree() {
    tree = [{name: "all", label: "all", children: []}];
    for (const [caller, frame] of process.nodes) {
      const [name, file, line, own] = process.frames[frame];
      const where = (path) => (line ? `${path}:${line}` : path);
      const label = file ? `${name} (${where(baseName(file))})` : name;
      const parent = tree[caller];
      const node = {name, label, line, own, place: where(file), parent, children: []};
      parent.children.push(node);
      tree.push(node);
    }
    // As in the source, so that before and after have one order.
    for (const {children} of tree)
      children.sort((one, other) => one.name.localeCompare(other.name) || one.line - other.line);
  }

  function choices() {
    const {threads, sections, spans, slowdowns} = process;
    const workers = threads.filter((thread) => thread.is_worker);
    const ofThreads = threads.map((one) => [one.name, (at) => threads[at] === one]);
    if (workers.length > 1) {
      const all = [`all ${workers.length} workers`, (at) => threads[at].is_worker];
      ofThreads.splice(threads.indexOf(workers[0]), 0, all);
    }
    const within = (path) => (at) => path.every((name, depth) => sections[at][depth] === name);
    const ofPhases = sections.slice(1).map((path) => [path.join(" > "), within(path)]);
    if (ofPhases.length && process.times.some(([, , section]) => section === 0))
      ofPhases.push(["outside any section", (at) => at === 0]);
    return {
      Steps: [
        ...slowdowns.map((slowdown) => [slowdown.title, slowdown.spans]),
        ...spans.flatMap((span, at) => (span.is_paired ? [] : [[span.title, [at]]])),
      ],
      Thread: ofThreads,
      Phase: [["all phases", () => true], ...ofPhases],
      State: [
        ["running or waiting", () => true],
        ...STATES.map(([name], state) => [name, (at) => at === state]),
      ],
    };
  }

  // Gives each node its seconds in each span and state, for a step where the span has steps.
  function weigh() {
    for (const node of tree) node.seconds = chosen.Steps.map(() => STATES.map(() => 0));
    chosen.Steps.forEach((span, side) => {
      const scale = 1e-6 / (process.spans[span].steps || 1);
      for (const [node, thread, section, spans, state, micros] of process.times) {
        if ((spans >> span) & 1 && chosen.Thread(thread) && chosen.Phase(section) && chosen.State(state))
          tree[node].seconds[side][state] += micros * scale;
      }
    });
    for (const node of [...tree].reverse()) {
      node.total = node.seconds.map(sum);
      node.seconds.forEach((states, side) => states.forEach((seconds, state) => {
        if (node.parent) node.parent.seconds[side][state] += seconds;
      }));
    }
  }

  function describe(node, side) {
    const isPair = chosen.Steps.length > 1;
    const total = node.total[side];
    const lines = node.parent ? [[node.place || "native code", ""]] : [];
    if (isPair) {
      const [before, after] = node.total;
      lines.push(["per step, before", formatTime(before)], ["per step, after", formatTime(after)]);
      lines.push(["change", (after > before ? "+" : "") + formatTime(after - before)]);
    } else {
      lines.push([process.spans[chosen.Steps[0]].steps ? "per step" : "total", formatTime(total)]);
    }
    const percent = (part, whole) => `${(100 * part / whole).toFixed(1)}%`;
    lines.push(["share", percent(total, tree[0].total[side])]);
    STATES.forEach(([name, colour], state) => {
      const seconds = node.seconds[side][state];
      if (seconds) lines.push([name, percent(seconds, total), colour ?? "var(--library)"]);
    });
    return {title: node.name, lines};
  }

  // The part of a box that it did not have before. It is 0 within the noise of counting samples.
  function growthOf(node) {
    const [before, after] = node.total;
    const growth = after - before;
    const [first, second] = chosen.Steps.map((at) => process.spans[at].sample_s / process.spans[at].steps);
    const deviation = Math.sqrt(before * second + after * first);
    return growth > Math.max(3 * deviation, 0.1 * before) ? growth / after : 0;
  }

  function box(node, side, left, width, level) {
    const total = node.total[side];
    const made = element("button", {className: node.own ? "box own" : "box"},
      element("span", {}, node.label));
    const percent = (share) => `${(100 * share).toFixed(3)}%`;
    Object.assign(made.style, {left: percent(left), width: percent(width), top: `${level * ROW_HEIGHT}px`});
    const [, gil, blocked] = node.seconds[side].map((seconds) => seconds / total || 0);
    made.style.setProperty("--gil-to", percent(gil));
    made.style.setProperty("--blocked-to", percent(gil + blocked));
    made.style.setProperty("--grown", percent(side ? growthOf(node) : 0));
    made.onclick = () => {
      zoomed = node === zoomed ? node.parent ?? node : node;
      draw();
    };
    made.onmouseover = (event) => tooltip.show(describe(node, side), event);
    return made;
  }

  function graph(span, side) {
    const scale = largest(zoomed.total);
    const boxes = [];
    let levels = 0;
    let isCut = false;
    (function place(node, left, level) {
      const width = node.total[side] / scale;
      if (!(width >= NARROWEST)) return;
      if (level === MOST_LEVELS) return void (isCut = true);
      levels = Math.max(levels, level + 1);
      boxes.push(box(node, side, left, width, level));
      for (const child of node.children) {
        place(child, left, level + 1);
        left += child.total[side] / scale;
      }
    })(zoomed, 0, 0);

    const {title, steps, samples} = process.spans[span];
    const name = chosen.Steps.length > 1 ? `${side ? "After" : "Before"}, ${title}` : title;
    const time = formatTime(zoomed.total[side]) + (steps ? " per step" : "");
    const basis = `${time}, from ${formatNumber(samples)} sample${samples === 1 ? "" : "s"}`;
    const area = element("div", {className: "boxes", style: `height:${levels * ROW_HEIGHT}px`}, ...boxes);
    const note = boxes.length ? isCut && "Zoom in to see deeper calls." : "There are no such samples.";
    return element("figure", {},
      element("figcaption", {}, element("b", {}, name), boxes.length ? ` ${basis}` : ""),
      area, ...(note ? [element("p", {className: "note"}, note)] : []));
  }

  const reset = element("button", {}, "Reset zoom");
  reset.onclick = () => {
    zoomed = tree[0];
    draw();
  };

  function draw() {
    tooltip.hide();
    graphs.replaceChildren(...chosen.Steps.map(graph));
    reset.disabled = zoomed === tree[0];
    panel.querySelector(".growth").hidden = chosen.Steps.length === 1;
  }

  function refresh() {
    weigh();
    while (zoomed.parent && !sum(zoomed.total)) zoomed = zoomed.parent;
    draw();
  }

  function menu(label, titles, choose) {
    const options = titles.map((title) => element("option", {}, title));
    const select = element("select", {ariaLabel: label, hidden: titles.length < 2}, ...options);
    select.onchange = () => choose(select.selectedIndex);
    return select;
  }

  const ofProcess = menu("Process", processes.map(({title}) => title), showProcess);
  const menus = {};

  // What was chosen stays so for another rank, if that has it too.
  function showProcess(at) {
    process = processes[at];
    buildTree();
    zoomed = tree[0];
    for (const [label, options] of Object.entries(choices())) {
      const titles = options.map(([title]) => title);
      const made = menu(label, titles, (index) => {
        chosen[label] = options[index][1];
        refresh();
      });
      made.selectedIndex = Math.max(titles.indexOf(menus[label]?.selectedOptions[0]?.textContent), 0);
      chosen[label] = options[made.selectedIndex]?.[1] ?? (() => false);
      if (menus[label]) menus[label].replaceWith(made);
      else panel.querySelector(".controls").append(made);
      menus[label] = made;
    }
    const leftOut = [
      [process.nodes_left_out, "smallest boxes are left out, and their time counts toward their callers."],
      [process.threads_left_out, "least busy threads are left out."],
    ].filter(([count]) => count).map(([count, what]) => `The ${formatNumber(count)} ${what}`);
    panel.querySelector(".cap").textContent = leftOut.join(" ");
    refresh();
  }

  panel.querySelector(".controls").append(reset, ofProcess);
  graphs.addEventListener("mousemove", (event) => tooltip.follow(event));
  graphs.addEventListener("mouseout", () => tooltip.hide());
  showProcess(0);
}

if (DATA.flame) showFlameGraph(DATA.flame);
