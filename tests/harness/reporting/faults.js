// What is wrong with the page as it is laid out now, as a list of sentences. Folds are opened first.
(async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const quote = (element) => element.textContent.trim().slice(0, 50);
  all("details").forEach((fold) => (fold.open = true));
  await Promise.allSettled(all("img").map((image) => image.decode()));
  const faults = [], root = document.documentElement;
  const smallestCode = matchMedia("print").matches ? 11 : 12.5; // in pixels: 8 pt on paper

  if (root.scrollWidth > root.clientWidth) faults.push("the page scrolls sideways");
  for (const box of all("pre, .eq, .scroll")) {
    if (box.scrollWidth > box.clientWidth + 1) faults.push(`clipped: ${quote(box)}`);
  }
  for (const code of all("pre")) {
    if (parseFloat(getComputedStyle(code).fontSize) < smallestCode) faults.push(`small code: ${quote(code)}`);
  }
  for (const image of all("img")) {
    if (!image.naturalWidth || !image.alt) faults.push(`a broken or unnamed image: ${image.alt}`);
    // Labels are 13 px in an SVG of 280, and 14 pt in a PNG of 6.4 inches. 7 pt is 9.3 px.
    const label = image.width * (image.src.startsWith("data:image/svg") ? 13 / 280 : 14 / 72 / 6.4);
    if (label < 9.3) faults.push(`small labels: ${image.alt}`);
  }
  for (const control of all("a, button, input, select, summary, textarea")) {
    const name = control.ariaLabel || control.labels?.[0]?.textContent || control.textContent;
    if (!name.trim()) faults.push(`a control with no name: ${control.outerHTML.slice(0, 50)}`);
  }
  for (const row of all("table.numeric tbody tr")) {
    const cells = [...row.querySelectorAll("td.num")].filter((cell) => cell.offsetWidth);
    const isShort = cells.length <= 6 && cells.every((cell) => cell.innerText.split("\n").every((line) => line.length <= 8));
    if (isShort && new Set(cells.map((cell) => cell.offsetTop)).size > 1) faults.push(`a wrapped row: ${quote(row)}`);
  }
  for (const heading of all("thead th:first-child")) {
    if (heading.textContent && !heading.offsetWidth) faults.push(`a hidden heading: ${quote(heading)}`);
  }
  // WCAG 2's contrast ratio, of which text needs 4.5.
  const parseColour = (colour) => colour.match(/[\d.]+/g).map(Number);
  const getLuminance = (colour) => [0.2126, 0.7152, 0.0722].reduce(
    (sum, weight, k) => sum + weight * ((colour[k] / 255 + 0.055) / 1.055) ** 2.4, 0.05);
  const getBackground = (element) => {
    const colour = element ? parseColour(getComputedStyle(element).backgroundColor) : [255, 255, 255];
    return colour[3] === 0 ? getBackground(element.parentElement) : colour;
  };
  for (const element of all("body :is(a, p, li, td, th, span, summary, figcaption, pre, h1, .kicker)").slice(0, 3000)) {
    const ratio = getLuminance(parseColour(getComputedStyle(element).color)) / getLuminance(getBackground(element));
    if (Math.max(ratio, 1 / ratio) < 4.5) faults.push(`low contrast: ${quote(element)}`);
  }
  for (const link of all("a")) {
    if (!document.getElementById(link.hash.slice(1))) faults.push(`a link to nowhere: ${link.hash}`);
  }
  return faults;
})()
