import { stateWord } from '../format';
import { trans } from '../translation';
import type { Flow, State } from '../types';

/** A flow or a step may also be held or deleted, which are no states of a job. */
export const iconState = (state: string): State =>
  state === 'held' ? 'pending' : state === 'deleted' ? 'cancelled' : (state as State);

export const wordFor = (state: string): string =>
  state === 'held' ? trans.__('Held') : state === 'deleted' ? trans.__('Deleted') : stateWord(state as State);

/** Such as `1 of 3 steps done · train failed`. */
export const stepsInWords = ({ states, steps }: Flow): string =>
  [
    trans._n('%2 of %1 step done', '%2 of %1 steps done', steps.length, states.succeeded ?? 0),
    ...steps
      .filter(({ state }) => !['succeeded', 'pending', 'held', 'cancelled'].includes(state))
      .slice(0, 2)
      .map(({ name, state }) => `${name} ${wordFor(state).toLocaleLowerCase()}`)
  ].join(' · ');

export const canResume = (flow: Flow): boolean => flow.ended && flow.state !== 'succeeded';
