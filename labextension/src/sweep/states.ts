import { stateWord } from '../format';
import type { State, SweepSummary } from '../types';

/** The first of these that any of its jobs is in stands for a sweep. */
const PRECEDENCE: State[] = [
  'running',
  'starting',
  'stopping',
  'pending',
  'failed',
  'timed_out',
  'cancelled',
  'culled',
  'succeeded'
];

const statesIn = (sweep: SweepSummary): State[] => PRECEDENCE.filter(state => sweep.states[state]);

export const stateOf = (sweep: SweepSummary): State =>
  PRECEDENCE.find(state => sweep.states[state] || (state === 'pending' && sweep.states.held)) ?? 'pending';

/** Such as `2 running, 4 waiting`. */
export const tally = (sweep: SweepSummary): string =>
  statesIn(sweep)
    .map(state => `${sweep.states[state]} ${stateWord(state).toLocaleLowerCase()}`)
    .concat(sweep.states.held ? [`${sweep.states.held} held`] : [])
    .join(', ');
