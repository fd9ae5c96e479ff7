import React, { useMemo, useState } from 'react';

import { useSnapshot } from '../parts/hooks';
import { PageLink } from '../parts/PageLink';
import { Pending } from '../parts/notices';
import type { IPageProps } from '../parts/props';
import { matches, Search } from '../parts/Search';
import { useList } from '../parts/useAnswer';
import { trans } from '../translation';
import type { Gpu } from '../types';
import { groupBy, NodeRows } from './NodeRows';
import { Status } from './Status';
import { gpuWords, growthOf, placeOf, wordsOf } from './words';

export function Overview({ model, commands, live }: IPageProps): JSX.Element {
  const { gpus } = useSnapshot(model);
  const { answer: nodes, problem } = useList(model, 'nodes', live);
  const { answer: pools } = useList(model, 'pools', live);
  const [query, setQuery] = useState('');
  const gpusByNode = useMemo(() => groupBy(gpus, gpu => gpu.node), [gpus]);
  const found = useMemo(() => {
    const words = gpuWords();
    const ofGpus = (name: string): (string | null)[] =>
      gpusByNode
        .get(name)
        ?.flatMap(gpu => [gpu.user, words[gpu.state], ...gpu.lenders.map(({ user }) => user)]) ?? [];
    const kept = nodes?.filter(node => !query || matches(query, [...wordsOf(node), ...ofGpus(node.name)]));
    return groupBy(kept ?? [], node => node.pool);
  }, [nodes, gpusByNode, query]);
  if (!nodes || !pools) {
    return <Pending problem={problem} />;
  }
  const shown = pools.filter(pool => !query || found.has(pool.name));
  return (
    <>
      <div className="jp-deque-Bar">
        <Tally gpus={gpus} />
        <Search onChange={setQuery} />
      </div>
      {shown.map(pool => (
        <section key={pool.name} className="jp-deque-Pool" aria-label={trans.__('Pool %1', pool.name)}>
          <header>
            <h3>
              <PageLink commands={commands} page="pool" name={pool.name} />
            </h3>
            <small>
              {[
                trans._n('Pool of %1 node', 'Pool of %1 nodes', pool.nodes.length),
                placeOf(pool),
                growthOf(pool)
              ]
                .filter(Boolean)
                .join(' · ')}
            </small>
            <Status status={pool.status} />
          </header>
          <NodeRows nodes={found.get(pool.name) ?? []} gpusByNode={gpusByNode} commands={commands} />
        </section>
      ))}
      {!shown.length && (
        <p className="jp-deque-Hint">
          {query
            ? trans.__('No node matches.')
            : trans.__('There are no nodes yet. An admin adds them under Manage.')}
        </p>
      )}
    </>
  );
}

/** The counts, which are also the legend. */
function Tally({ gpus }: { gpus: readonly Gpu[] }): JSX.Element {
  const byState = groupBy(gpus, gpu => gpu.state);
  return (
    <ul className="jp-deque-Tally" aria-label={trans.__('GPUs by state')}>
      {Object.entries(gpuWords()).map(
        ([state, word]) =>
          (byState.has(state) || state === 'free') && (
            <li key={state}>
              <span className="jp-deque-Gpu" data-state={state} />
              {word} <strong>{byState.get(state)?.length ?? 0}</strong>
            </li>
          )
      )}
    </ul>
  );
}
