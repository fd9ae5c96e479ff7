import { useCallback, useEffect, useState } from 'react';

import { messageOf } from '../api';
import type { IDequeModel } from '../tokens';
import type { ICatalog } from '../types';
import { useSnapshot } from './hooks';

const PAUSE_MS = 300;

export interface IAnswer<T> {
  /** The last answer. It outlasts a problem. */
  answer?: T;
  problem?: string;
}

/**
 * Asks when `ask` changes, and again whenever `cause` does. Null rests.
 * One question at a time, with a pause between, so that neither typing nor a stream of events floods the server.
 */
export function useAnswer<T>(ask: (() => Promise<T>) | null, cause: unknown): IAnswer<T> {
  const [known, setKnown] = useState<IAnswer<T>>({});
  const [asker] = useState(() => new Asker<T>(setKnown));
  useEffect(() => {
    asker.want(ask);
    return () => asker.want(null);
  }, [asker, ask, cause]);
  return known;
}

/** A listing that the model doesn't hold, read again whenever the model reads its own. */
export function useList<K extends keyof ICatalog>(
  model: IDequeModel,
  kind: K,
  live: boolean
): IAnswer<ICatalog[K][]> {
  const ask = useCallback(() => model.api.list(kind), [model, kind]);
  return useAnswer(live ? ask : null, useSnapshot(model).status);
}

class Asker<T> {
  private _ask: (() => Promise<T>) | null = null;
  private _stale = false;
  private _asking = false;
  private _answer?: T;

  constructor(private readonly _tell: (known: IAnswer<T>) => void) {}

  want(ask: (() => Promise<T>) | null): void {
    this._ask = ask;
    this._stale = true;
    if (!this._asking) {
      void this._catchUp();
    }
  }

  private async _catchUp(): Promise<void> {
    this._asking = true;
    while (this._stale && this._ask) {
      const ask = this._ask;
      this._stale = false;
      const known: IAnswer<T> = await ask().then(
        answer => ({ answer }),
        error => ({ answer: this._answer, problem: messageOf(error) })
      );
      if (ask === this._ask) {
        this._answer = known.answer;
        this._tell(known);
      }
      await new Promise(resolve => setTimeout(resolve, PAUSE_MS));
    }
    this._asking = false;
  }
}
