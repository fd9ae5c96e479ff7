import React, { useCallback, useState } from 'react';

import { size } from '../format';
import { FactList } from '../parts/FactList';
import { useNow } from '../parts/hooks';
import { Notice, Pending } from '../parts/notices';
import { matches, Search } from '../parts/Search';
import { Table } from '../parts/Table';
import { useAnswer } from '../parts/useAnswer';
import { written } from '../run/values';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import { isActive, Job } from '../types';

type Provenance = NonNullable<Job['provenance']>;

const ASK_EVERY_MS = 5000;

/** Its first digits, and the whole on hover. */
function Digest({ of }: { of: string }): JSX.Element {
  return <code title={of}>{of.replace(/^.*:/, '').slice(0, 12)}</code>;
}

/** What a job was given and what it found. Lists of jobs leave that out, so it is read here. */
export function Record({
  api,
  job,
  live
}: {
  api: IDequeModel['api'];
  job: Job;
  live: boolean;
}): JSX.Element {
  const { id } = job;
  const ask = useCallback(() => api.job(id), [api, id]);
  const now = useNow(live && isActive(job), ASK_EVERY_MS);
  const { answer, problem } = useAnswer(live ? ask : null, `${job.state} ${now}`);
  const record = answer?.provenance;
  if (!record) {
    return <Pending problem={problem} />;
  }
  const gpus = record.gpus.map(({ model }) => model ?? trans.__('Unknown model'));
  const drivers = new Set(record.gpus.map(({ driver }) => driver));
  const parameters = Object.entries(record.parameters).map(
    ([name, value]) => `${name}=${written(value, true)}`
  );
  return (
    <div className="jp-deque-Record">
      {record.changed_while_running.length > 0 && (
        <Notice>
          {trans.__('This source was edited while the job ran: %1', record.changed_while_running.join(', '))}
        </Notice>
      )}
      {record.new_source.length > 0 && (
        <Notice>
          {trans.__(
            'It could see these, which are newer than its stored code: %1',
            record.new_source.join(', ')
          )}
        </Notice>
      )}
      <FactList
        facts={[
          [trans.__('Commit'), record.commit && <Digest of={record.commit} />],
          [
            trans.__('Uncommitted changes'),
            record.dirty !== null && (record.dirty ? trans.__('Yes') : trans.__('No'))
          ],
          [
            trans.__('Code'),
            record.code ? (
              <>
                <Digest of={record.code} />{' '}
                <a className="jp-deque-Link" href={api.codeUrl(id)} download={`job-${id}-code.tar`}>
                  {trans.__('Download')}
                </a>
              </>
            ) : (
              trans.__('Live, not stored')
            )
          ],
          [trans.__('Exact rerun of'), record.repeats && trans.__('Job %1', record.repeats)],
          [trans.__('Python'), record.python && <span title={record.executable ?? ''}>{record.python}</span>],
          [trans.__('Image digest'), record.image_digest && <Digest of={record.image_digest} />],
          [
            trans.__('GPUs'),
            [...new Set(gpus)]
              .map(model => `${gpus.filter(one => one === model).length} × ${model}`)
              .join(', ')
          ],
          [trans.__('Driver'), [...drivers].filter(Boolean).join(', ')],
          [trans.__('Parameters'), parameters.join(', ')]
        ]}
      />
      {Object.keys(record.inputs).length > 0 && <Inputs inputs={record.inputs} />}
      {record.python ? (
        <Packages packages={record.packages} />
      ) : (
        <p className="jp-deque-Hint">
          {trans.__('Packages are listed once a Python has started in the job.')}
        </p>
      )}
    </div>
  );
}

function originOf({ path, dataset, version, changed }: Provenance['inputs'][string]): string {
  if (!dataset) {
    return path;
  }
  return changed
    ? trans.__('Version %1 of %2, which had changed since it was set', version, dataset)
    : trans.__('Version %1 of %2', version, dataset);
}

function Inputs({ inputs }: Pick<Provenance, 'inputs'>): JSX.Element {
  const methods = {
    content: trans.__('of its content'),
    times: trans.__('of its files’ sizes and times'),
    partial: trans.__('of some files’ sizes and times')
  };
  return (
    <Table
      label={trans.__('Inputs')}
      items={Object.entries(inputs)}
      keyOf={([name]) => name}
      empty=""
      columns={[
        [trans.__('Input'), ([name]) => name],
        [
          trans.__('Fingerprint'),
          ([, { fingerprint, method }]) =>
            fingerprint && method ? (
              <>
                <Digest of={fingerprint} /> {methods[method]}
              </>
            ) : (
              trans.__('Unknown')
            )
        ],
        [trans.__('Size'), ([, one]) => one.size_bytes !== null && size(one.size_bytes)],
        [trans.__('From'), ([, one]) => originOf(one), 'sentence']
      ]}
    />
  );
}

function Packages({ packages }: Pick<Provenance, 'packages'>): JSX.Element {
  const [query, setQuery] = useState('');
  const all = Object.entries(packages).sort(([a], [b]) => a.localeCompare(b));
  return (
    <>
      <div className="jp-deque-Bar">
        <h3>{trans._n('%1 package', '%1 packages', all.length)}</h3>
        <Search label={trans.__('Filter packages')} onChange={setQuery} />
      </div>
      <ul className="jp-deque-Packages" aria-label={trans.__('Packages')}>
        {all
          .filter(pair => matches(query, pair))
          .map(([name, version]) => (
            <li key={name}>
              {name} <code>{version}</code>
            </li>
          ))}
      </ul>
    </>
  );
}
