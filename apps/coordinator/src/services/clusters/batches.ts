/** Talking to 1,000 servers in one turn would hold up the API and the map feed for seconds. */
const AT_ONCE = 50;

/** Works on the items a batch at a time. A failure stops it once its batch has ended, so no work outlives the call. */
export async function inBatches<Item, Result>(
  items: readonly Item[],
  work: (item: Item, index: number) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let first = 0; first < items.length; first += AT_ONCE) {
    const batch = items.slice(first, first + AT_ONCE).map((item, offset) => work(item, first + offset));
    await Promise.allSettled(batch);
    results.push(...(await Promise.all(batch)));
  }
  return results;
}
