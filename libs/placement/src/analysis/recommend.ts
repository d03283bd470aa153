import { sum } from '../planning/load-targets.ts';
import { fairById, type StrategyFigures, type Scenario } from './figures.ts';
import { explainGathering, homesOf } from './homes.ts';

export interface Recommendation {
  name: string;
  reason: string;
}

interface Candidate {
  name: string;
  figures: StrategyFigures;
}

/** Differences below this are not worth a less predictable strategy. */
const MARGIN = 0.02;

const percent = (share: number) => `${(share * 100).toFixed(1)}%`;

/**
 * Scores each strategy by how far its fullest node stands above a fair share, plus what it moves beyond the minimum.
 * The first candidate that is as good as the best, within the noise of the sample, wins: they come simplest first.
 */
export function recommend(
  candidates: Candidate[],
  scenario: Scenario,
  minimum: number,
  sampledKeys: number,
): Recommendation {
  const smallestShare = Math.min(...[...fairById(scenario.after).values()].filter((share) => share > 0));
  // Three standard deviations of the count that the lightest node draws from the sample.
  const noise = sampledKeys > 0 ? 3 / Math.sqrt(sampledKeys * smallestShare) : 0;
  // Which node gets a home is chance under any strategy, and so is no reason to prefer one.
  const atHome = sum(homesOf(scenario.keyMapping).map(({ slot }) => scenario.slotShares[slot]!));
  const luck = atHome / smallestShare + atHome;
  const score = ({ figures }: Candidate) => figures.peakAfter + Math.max(0, figures.moved - minimum);
  const best = Math.min(...candidates.map(score));
  const { name, figures } = candidates.find((candidate) => score(candidate) <= best + MARGIN + noise + luck)!;

  const sentences = [
    `Its fullest node ends ${percent(Math.max(0, figures.peakAfter - 1))} above a fair share, ` +
      `and it moves ${percent(figures.moved)} of the keys where an even placement needs ${percent(minimum)}.`,
    name === candidates[0]!.name
      ? 'No other strategy does clearly better on the two together.'
      : `Under ${candidates[0]!.name} the fullest node ends ${percent(candidates[0]!.figures.peakAfter - 1)} above, and ${percent(candidates[0]!.figures.moved)} moves.`,
  ];
  const fullest = scenario.slotShares.reduce((most, share) => Math.max(most, share));
  if (noise > 0.25) {
    sentences.push(`The sample of ${sampledKeys} keys is too small to judge balance on this many nodes.`);
  } else if (fullest > Math.max(...fairById(scenario.after).values())) {
    const slot = scenario.slotShares.indexOf(fullest);
    sentences.push(
      `Slot ${slot} alone holds ${percent(fullest)} of the sample, more than a node's share, and no strategy splits a slot.`,
      explainGathering(scenario.keyMapping, slot) ?? 'Use a finer hash tag or key mapping.',
    );
  } else if (luck > MARGIN) {
    sentences.push(
      `Homes hold ${percent(atHome)} of the keys, and where a strategy puts them is chance. Balancing by memory places them.`,
    );
  } else if (sampledKeys > 0 && figures.peakAfter > 1.1 + noise) {
    sentences.push('The sample is uneven over the slots, so balance the cluster by memory once it holds data.');
  }
  return { name, reason: sentences.join(' ') };
}
