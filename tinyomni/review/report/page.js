const filters = [...document.querySelectorAll("nav select")];

function applyFilters() {
  let shown = 0;
  for (const file of document.querySelectorAll("article")) {
    file.hidden = filters.some(({ id, value }) => value && !file.dataset[id].split(" ").includes(value));
    shown += !file.hidden;
  }
  document.getElementById("shown").textContent = `${shown.toLocaleString("en")} file${shown === 1 ? "" : "s"}`;
}

async function seek(player, time) {
  // A player cannot seek in a file from a server that ignores ranges, but it can in a copy.
  if (location.protocol !== "file:" && !player.src.startsWith("blob:")) {
    player.src = URL.createObjectURL(await (await fetch(player.src)).blob());
  }
  player.currentTime = time;
  player.play().catch(() => {}); // it was paused before it began
}

function connect(recording, player) {
  const length = Number(recording.dataset.length);
  const timeline = recording.querySelector(".timeline");
  const lines = [...recording.querySelectorAll(".lines button")];
  recording.classList.add("playable");
  timeline.addEventListener("click", (event) => {
    const box = timeline.getBoundingClientRect();
    seek(player, (length * (event.clientX - box.left)) / box.width);
  });
  for (const line of lines) line.addEventListener("click", () => seek(player, Number(line.dataset.start)));
  player.addEventListener("timeupdate", () => {
    const time = player.currentTime;
    timeline.style.setProperty("--now", `${Math.min(100, (100 * time) / length)}%`);
    for (const line of lines) {
      const isNow = time + 0.01 >= Number(line.dataset.start) && time < Number(line.dataset.end);
      if (isNow && !line.classList.contains("now")) reveal(line);
      line.classList.toggle("now", isNow);
    }
  });
  player.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio, video")) if (other !== player) other.pause();
  });
}

function reveal(line) {
  const list = line.closest(".lines");
  const above = line.offsetTop - list.scrollTop;
  if (above < 0 || above + line.offsetHeight > list.clientHeight) list.scrollTop = line.offsetTop;
}

for (const filter of filters) filter.addEventListener("change", applyFilters);
addEventListener("pageshow", applyFilters); // a browser may restore the menus
for (const player of document.querySelectorAll("audio, video")) connect(player.closest(".recording"), player);
