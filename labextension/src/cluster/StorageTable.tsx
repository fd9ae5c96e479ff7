import { showErrorMessage } from '@jupyterlab/apputils';
import React, { useCallback, useState } from 'react';

import { messageOf } from '../api';
import { duration, size } from '../format';
import { ActionButton } from '../parts/ActionButton';
import { confirmByName } from '../parts/dialogs';
import { useNow } from '../parts/hooks';
import { Pending } from '../parts/notices';
import type { IPageProps } from '../parts/props';
import { Table } from '../parts/Table';
import { useAnswer } from '../parts/useAnswer';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { Stored } from '../types';

const READ_EVERY_MS = 60_000;

const whatIs = ({ kind, job, name }: Stored): string =>
  ({
    job: trans.__('Job %1, %2', job, name),
    code: trans.__('Snapshots, data sets and cells'),
    datasets: trans.__('Cached data sets'),
    environments: trans.__('Built environments'),
    database: trans.__('The database')
  })[kind];

/** Says how much would go before it asks. */
async function deleteOlder({ api }: IDequeModel, age: string): Promise<void> {
  const title = trans.__('Delete old jobs');
  const { jobs, size_bytes } = await api.deleteOlder(age, true);
  if (!jobs.length) {
    await showErrorMessage(title, trans.__('No job of yours to delete ended that long ago.'));
    return;
  }
  await confirmByName({
    name: String(jobs.length),
    title,
    effect: trans._n(
      '%1 job of yours goes, with %2 of logs and outputs.',
      '%1 jobs of yours go, with %2 of logs and outputs.',
      jobs.length,
      size(size_bytes)
    ),
    destroy: async () => void (await api.deleteOlder(age, false))
  });
}

export function StorageTable({ model, commands, live }: IPageProps): JSX.Element {
  const [age, setAge] = useState('90d');
  const [deletions, setDeletions] = useState(0);
  const ask = useCallback(() => model.api.storage(), [model]);
  const now = useNow(live, READ_EVERY_MS);
  const { answer, problem } = useAnswer(live ? ask : null, `${now} ${deletions}`);
  if (!answer) {
    return <Pending problem={problem} />;
  }
  const thenRead = (deleting: Promise<unknown>): Promise<void> =>
    deleting
      .catch(error => showErrorMessage(trans.__('Delete old jobs'), messageOf(error)))
      .then(() => setDeletions(count => count + 1));
  const deleteButton = ({ job, ended_at }: Stored): React.ReactNode =>
    ended_at && (
      <ActionButton
        label={trans.__('Delete job %1', job)}
        action={() => thenRead(commands.execute(CommandIDs.deleteJob, { id: job }))}
      >
        {trans.__('Delete')}
      </ActionButton>
    );
  return (
    <>
      <p className="jp-deque-Hint">
        {trans.__(
          "%1 of %2 is free on the controller's disk.",
          size(answer.free_bytes),
          size(answer.disk_bytes)
        )}
      </p>
      <div className="jp-deque-Ranking">
        <label>
          {trans.__('My jobs that ended over')}{' '}
          <select value={age} onChange={event => setAge(event.target.value)}>
            <option value="7d">{trans.__('7 days ago')}</option>
            <option value="30d">{trans.__('30 days ago')}</option>
            <option value="90d">{trans.__('90 days ago')}</option>
            <option value="365d">{trans.__('a year ago')}</option>
          </select>
        </label>
        <ActionButton action={() => thenRead(deleteOlder(model, age))}>{trans.__('Delete…')}</ActionButton>
      </div>
      <Table
        label={trans.__('What takes the disk')}
        items={answer.items}
        keyOf={item => `${item.kind} ${item.user} ${item.job}`}
        empty={trans.__('Nothing is stored.')}
        columns={[
          [trans.__('Size'), item => size(item.size_bytes)],
          [trans.__('What'), whatIs, 'sentence'],
          [trans.__('User'), item => item.user],
          [
            trans.__('Ended'),
            ({ ended_at }) =>
              ended_at && trans.__('%1 ago', duration(Math.max(Date.now() - Date.parse(ended_at), 0))),
            'extra'
          ],
          [trans.__('Actions'), deleteButton, 'actions']
        ]}
      />
    </>
  );
}
