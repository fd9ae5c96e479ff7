import { useEffect } from 'react';

import { usePageVisible, useSnapshot } from '../parts/hooks';
import type { IDequeModel } from '../tokens';
import type { Service } from '../types';

/** No event tells of a request. */
const COUNT_EVERY_MS = 3000;

/** The services, whose counters stay fresh while they are in sight. */
export function useServices(model: IDequeModel, shown: boolean): readonly Service[] {
  const { connection, services } = useSnapshot(model);
  const live = usePageVisible() && shown && connection === 'connected';
  useEffect(() => {
    if (live) {
      model.readServices();
      const timer = setInterval(() => model.readServices(), COUNT_EVERY_MS);
      return () => clearInterval(timer);
    }
  }, [model, live]);
  return services;
}
