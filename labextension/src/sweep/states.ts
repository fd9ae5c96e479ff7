import { stateWord } from '../format';
import { trans } from '../translation';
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

export const stateOf = (sweep: SweepSummary): State =>
  PRECEDENCE.find(state => sweep.states[state] || (state === 'pending' && sweep.states.held)) ?? 'pending';

/** Such as `2 running, 4 waiting`. */
export const tally = (sweep: SweepSummary): string =>
  PRECEDENCE.filter(state => sweep.states[state])
    .map(state => `${sweep.states[state]} ${stateWord(state).toLocaleLowerCase()}`)
    .concat(sweep.states.held ? [trans.__('%1 held', sweep.states.held)] : [])
    .join(', ');
