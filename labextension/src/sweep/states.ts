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

/** Such as `2 running, 4 waiting`. An executor counts its calls, and leaves out the workers that have done their part. */
export function tally(sweep: SweepSummary): string {
  if (!sweep.demand) {
    return jobsByState(sweep);
  }
  const calls = trans.__('%1 of %2 calls done', sweep.demand.done, sweep.demand.total);
  const workers = jobsByState({ ...sweep, states: { ...sweep.states, succeeded: 0 } });
  return workers ? trans.__('%1; workers: %2', calls, workers) : calls;
}

export const jobsByState = (sweep: Pick<SweepSummary, 'states'>): string =>
  PRECEDENCE.filter(state => sweep.states[state])
    .map(state => `${sweep.states[state]} ${stateWord(state).toLocaleLowerCase()}`)
    .concat(sweep.states.held ? [trans.__('%1 held', sweep.states.held)] : [])
    .join(', ');
