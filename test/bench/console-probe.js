// Runs in the page. It notes when the first table and each picture of the grid reach a frame, and how long a drag takes to.
const seen = (window.seen = { tables: [], grids: [], drags: [] });
const afterFrame = (note) => requestAnimationFrame(() => setTimeout(() => note(performance.now())));

new MutationObserver((_, observer) => {
  if (!document.querySelector('tbody tr')) return;
  observer.disconnect();
  afterFrame((at) => seen.tables.push({ at }));
}).observe(document, { childList: true, subtree: true });

let draggedAt;
addEventListener('pointermove', (event) => (draggedAt = event.buttons && event.timeStamp), true);

const { putImageData } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.putImageData = function (image, ...place) {
  putImageData.call(this, image, ...place);
  const since = draggedAt;
  const firstRow = [...new Uint32Array(image.data.buffer, 0, image.width)];
  afterFrame((at) => (since ? seen.drags.push(at - since) : seen.grids.push({ at, firstRow })));
};
